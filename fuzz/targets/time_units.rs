//! Two lines: the attributes `units` and `calendar` of a time axis.

#![no_main]

use libfuzzer_sys::fuzz_target;
use nthdim_fuzz::{Folder, document, read};
use nthdim_store::Access;
use serde_json::json;

fuzz_target!(|input: &str| {
    let (units, calendar) = input.split_once('\n').unwrap_or((input, "standard"));
    let integers = [0, 1, -400_000, i64::MAX].map(i64::to_le_bytes);
    let floats = [0.0, 1.5, -400_000.25, f64::NAN].map(f64::to_le_bytes);
    for (dtype, numbers) in [("int64", integers), ("float64", floats)] {
        let mut document = document(dtype, numbers.len());
        document["attributes"] = json!({"units": units, "calendar": calendar});
        let folder = Folder::default();
        folder.write("zarr.json", document.to_string());
        folder.write("c/0", numbers.as_flattened());
        read(folder.path(), Access::READ);
    }
});
