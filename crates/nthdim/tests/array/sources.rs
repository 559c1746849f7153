//! A source that is written with nothing but the public API.

use std::collections::HashSet;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex};
use std::thread::{self, ThreadId};
use std::time::Duration;

use nthdim::store::{Access, Attributes, Dense, Region, Settings, Source, Span};
use nthdim::{Array, DType, Options, Result, array, s};

const SHAPE: [usize; 2] = [1024, 4096];

#[derive(Default)]
struct Shared {
    threads: Mutex<HashSet<ThreadId>>,
    arrived: Condvar,
    version: AtomicU64,
}

/// Each element is its row-major position.
struct Counting {
    is_parallel: bool,
    shared: Arc<Shared>,
}

impl Source for Counting {
    fn shape(&self) -> &[usize] {
        &SHAPE
    }

    fn dtype(&self) -> DType {
        DType::I64
    }

    fn read(&self, region: &Region) -> Result<Dense> {
        let mut threads = self.shared.threads.lock().unwrap();
        if threads.insert(thread::current().id()) && self.is_parallel {
            // The first read lasts until another one has begun beside it.
            self.shared.arrived.notify_all();
            let patience = Duration::from_secs(20);
            drop(self.shared.arrived.wait_timeout_while(threads, patience, |seen| seen.len() < 2));
        }
        let positions = |span: Span| (0..span.len).map(move |nth| span.start + nth * span.step);
        let row = |row| positions(region[1]).map(move |column| (row * SHAPE[1] + column) as i64);
        Dense::from_slice(&Vec::from_iter(positions(region[0]).flat_map(row)), &region.shape())
    }

    fn dims(&self) -> Vec<Option<String>> {
        vec![Some("y".into()), Some("x".into())]
    }

    fn attrs(&self) -> Attributes {
        Attributes::from_iter([("units".into(), "K".into()), ("scale_factor".into(), 2.into())])
    }

    fn is_parallel(&self) -> bool {
        self.is_parallel
    }

    fn block_shape(&self) -> Option<Vec<usize>> {
        Some(vec![1, SHAPE[1]])
    }

    fn version(&self, _: &Region) -> Result<Option<u64>> {
        Ok(Some(self.shared.version.load(Ordering::Relaxed)))
    }
}

fn counting(is_parallel: bool) -> Result<(Array, Arc<Shared>)> {
    let shared = Arc::new(Shared::default());
    Ok((Array::wrap(Counting { is_parallel, shared: shared.clone() })?, shared))
}

/// The threads that read the source for a streamed sum.
fn threads_of_a_sum(is_parallel: bool) -> Result<HashSet<ThreadId>> {
    let (x, shared) = counting(is_parallel)?;
    let options = Options::default().memory(16 << 20)?.threads(2)?;
    let count = x.size() as i64;
    assert_eq!(options.scope(|| x.sum(..)?.item::<i64>())?, count * (count - 1) / 2);
    Ok(shared.threads.lock().unwrap().clone())
}

#[test]
fn a_source_is_read_from_several_threads_only_if_it_allows_that() -> Result<()> {
    assert_eq!(threads_of_a_sum(false)?, [thread::current().id()].into());
    if thread::available_parallelism()?.get() > 1 {
        assert!(threads_of_a_sum(true)?.len() > 1);
    }
    Ok(())
}

#[test]
fn a_copy_keeps_the_dims_and_the_attributes_that_do_not_change_its_values() -> Result<()> {
    let (x, _) = counting(false)?;
    assert_eq!(x.as_stored().unwrap().attrs()?.len(), 2);
    let copy = x.slice(s![1..3, 5..7])?.transpose()?.save_in_memory(&Settings::default())?;
    assert_eq!(copy, array![[4101i64, 8197], [4102, 8198]]);
    let stored = copy.as_stored().unwrap();
    assert_eq!(stored.dims()?, [Some("x".into()), Some("y".into())]);
    assert_eq!(Vec::from_iter(stored.attrs()?.keys()), ["units"]);
    Ok(())
}

#[test]
fn a_deferred_result_notices_a_new_version() -> Result<()> {
    let (x, shared) = counting(false)?;
    let sum = x.sum(0)?;
    shared.version.fetch_add(1, Ordering::Relaxed);
    assert!(sum.compute().unwrap_err().to_string().contains("has changed"));
    Ok(())
}

#[test]
fn another_handles_resize_shows_after_a_refresh() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let mut writer = array![1, 2].save(folder.path(), &Settings::default())?;
    let mut other = Array::open(folder.path(), Access::READ)?;
    writer.append(&array![3], 0)?;
    assert_eq!(writer.shape(), [3]);
    assert_eq!(other.shape(), [2]);
    assert_eq!(other.to_vec::<i32>()?, [1, 2, 3]);
    assert!(other.mean(..).unwrap_err().to_string().contains("was resized"));
    other.refresh()?;
    assert_eq!(other.sum(..)?.item::<i64>()?, 6);
    Ok(())
}
