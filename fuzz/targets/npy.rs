//! A `.npy` file.

#![no_main]

use libfuzzer_sys::fuzz_target;
use nthdim_fuzz::{Folder, read};
use nthdim_store::Access;

fuzz_target!(|file: &[u8]| {
    read(&Folder::default().write("a.npy", file), Access::READ);
});
