//! The journal that a killed writer left in a folder. It is read through, and then carried out.

#![no_main]

use libfuzzer_sys::fuzz_target;
use nthdim_fuzz::{Folder, document, read};
use nthdim_store::Access;

fuzz_target!(|journal: &[u8]| {
    let folder = Folder::default();
    let outside = folder.write("outside", "kept");
    folder.write("a/zarr.json", document("uint8", 2).to_string());
    folder.write("a/c/0", [1, 2]);
    folder.write("a/.nthdim/0", document("uint8", 3).to_string());
    folder.write("a/.nthdim/1", [3, 4, 5]);
    folder.write("a/.nthdim/journal", journal);
    for access in [Access::READ, Access::WRITE] {
        read(&folder.path().join("a"), access);
    }
    assert_eq!(std::fs::read(outside).unwrap(), b"kept");
    assert_eq!(folder.path().read_dir().unwrap().count(), 2);
});
