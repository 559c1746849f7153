//! Three lines: a data type, a list of codecs in JSON, and a chunk of 64 elements.

#![no_main]

use libfuzzer_sys::fuzz_target;
use nthdim_fuzz::{Folder, document, read};
use nthdim_store::Access;

fuzz_target!(|input: &[u8]| {
    let lines: Vec<_> = input.splitn(3, |&byte| byte == b'\n').collect();
    let [dtype, codecs, chunk] = lines[..] else { return };
    let Ok(codecs) = serde_json::from_slice(codecs) else { return };
    let mut document = document(&String::from_utf8_lossy(dtype), 64);
    document["codecs"] = codecs;
    let folder = Folder::default();
    folder.write("zarr.json", document.to_string());
    folder.write("c/0", chunk);
    read(folder.path(), Access::READ);
});
