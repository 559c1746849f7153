//! A Blosc frame, as the chunk of 1,024 int32.

#![no_main]

use libfuzzer_sys::fuzz_target;
use nthdim_fuzz::{Folder, document, read};
use nthdim_store::Access;
use serde_json::json;

fuzz_target!(|frame: &[u8]| {
    let mut document = document("int32", 1024);
    document["codecs"] = json!(["bytes", "blosc"]);
    let folder = Folder::default();
    folder.write("zarr.json", document.to_string());
    folder.write("c/0", frame);
    read(folder.path(), Access::READ);
});
