//! What the fuzz targets share. Each writes its input into a store and reads that as a user would.
//! Any error is a right answer; a panic, a hang or a huge allocation is a fault.

use std::fs;
use std::path::{Path, PathBuf};

use nthdim_store::{Access, Member, Stored, open};
use tempfile::TempDir;

/// Larger arrays are opened but not read.
const MOST_ELEMENTS: usize = 1 << 14;

/// A temporary folder.
pub struct Folder(TempDir);

impl Default for Folder {
    fn default() -> Self {
        Self(TempDir::new().unwrap())
    }
}

impl Folder {
    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// Writes the file `name`, and the folders above it.
    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, bytes).unwrap();
        path
    }
}

/// Reads the array at `path`, or the arrays in the group there.
pub fn read(path: &Path, access: Access) {
    match open(path, access) {
        Ok(Member::Array(array)) => read_array(&array),
        Ok(Member::Group(group)) => {
            for name in group.names().unwrap_or_default() {
                if let Ok(Member::Array(array)) = group.get(&name) {
                    read_array(&array);
                }
            }
        }
        Err(_) => {}
    }
}

/// Reads the whole array and its second half, which takes other paths through the decoders.
fn read_array(array: &Stored) {
    let Ok(reader) = array.reader() else { return };
    let view = reader.view();
    if view.shape().iter().product::<usize>() > MOST_ELEMENTS {
        return;
    }
    let start: Vec<usize> = view.shape().iter().map(|len| len / 2).collect();
    let shape: Vec<usize> = view.shape().iter().map(|len| len - len / 2).collect();
    let half = reader.read(&view.window(&start, &shape).unwrap());
    if let (Ok(whole), Ok(half), 1) = (reader.read(view), half, shape.len()) {
        assert!(whole.cells::<u8>().ends_with(half.cells()), "a part differs from the whole");
    }
}

/// The `zarr.json` of an array with one axis and one chunk, whose key is `c/0`.
pub fn document(dtype: &str, len: usize) -> serde_json::Value {
    serde_json::json!({
        "zarr_format": 3,
        "node_type": "array",
        "shape": [len],
        "data_type": dtype,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [len]}},
        "chunk_key_encoding": {"name": "default"},
        "fill_value": 0,
        "codecs": ["bytes"],
    })
}
