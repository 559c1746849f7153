//! Which jobs share a sweep: those over the same domain that read the same elements.

use nthdim_core::Region;
use nthdim_core::op::access::InputAccess;
use nthdim_graph::Slot;

use super::subplan::Subplan;
use super::{Job, Schedule};
use crate::plan::TilePlan;

/// An input of up to this many bytes is a number, and sharing it is no reason to share a sweep.
const NUMBER_BYTES: usize = 16;
/// A job is compared with this many of the latest sweeps, and with this many regions of each, which
/// keeps the work linear.
const COMPARED: usize = 32;

/// Jobs for one sweep.
struct Batch {
    jobs: Vec<Job>,
    /// The regions of the results of the whole plan that they are made from.
    sources: Vec<(Slot, Region)>,
    /// The memory that they hold throughout.
    fixed: usize,
}

/// Whether two regions of one array are mostly in the same place.
fn overlap(a: &Region, b: &Region) -> bool {
    a.iter().zip(b.iter()).all(|(a, b)| {
        let common = a.end().min(b.end()).saturating_sub(a.start.max(b.start));
        2 * common > (a.end() - a.start).min(b.end() - b.start)
    })
}

impl Batch {
    fn shares_a_read(&self, other: &Self) -> bool {
        let is_read = |(slot, region): &(Slot, Region)| {
            let mut own = self.sources.iter().take(COMPARED);
            own.any(|(own, part)| {
                own == slot && part.len() == region.len() && overlap(part, region)
            })
        };
        other.sources.iter().take(COMPARED).any(is_read)
    }
}

impl Schedule<'_> {
    /// These jobs, grouped by sweep, in the order of the first of each.
    pub(super) fn shared_sweeps(&self, ready: Vec<Job>) -> Vec<Vec<Job>> {
        // The other quarter is left for the tiles.
        let most_fixed = self.planner.room() / 4 * 3;
        let mut batches = Vec::<Batch>::new();
        for job in ready {
            let own = self.batch_of(job);
            let suits = |batch: &&mut Batch| {
                let job = &own.jobs[0];
                let is_sibling = batch.jobs.iter().any(|other| other.makes.step == job.makes.step);
                let saves_a_read =
                    batch.fixed + own.fixed <= most_fixed && batch.shares_a_read(&own);
                batch.jobs[0].domain == job.domain && (is_sibling || saves_a_read)
            };
            let latest = batches.len().saturating_sub(COMPARED);
            if let Some(batch) = batches[latest..].iter_mut().find(suits) {
                let is_new = |source: &(Slot, Region)| {
                    !batch.sources.iter().take(COMPARED).any(|old| old == source)
                };
                let new: Vec<_> = own.sources.into_iter().filter(is_new).collect();
                batch.sources.extend(new);
                batch.jobs.extend(own.jobs);
                batch.fixed += own.fixed;
            } else {
                batches.push(own);
            }
        }
        batches.into_iter().map(|batch| batch.jobs).collect()
    }

    fn batch_of(&self, job: Job) -> Batch {
        let jobs = vec![job];
        let Subplan { plan, origins } = self.subplan(&jobs, None);
        let tiles = TilePlan::new(&plan);
        let domain = Region::whole(&jobs[0].domain);
        let request = |(access, &slot): (&InputAccess, &Slot)| {
            (slot, access.region(tiles.shape(slot), &domain))
        };
        let sources = tiles.sources(jobs[0].sink.inputs.iter().zip(&plan.results).map(request));
        let arrays =
            sources.into_iter().filter(|&(slot, _)| plan.output(slot).bytes() > NUMBER_BYTES);
        let sources = arrays.map(|(slot, region)| (origins[slot.step], region)).collect();
        Batch { sources, fixed: self.fixed(&jobs), jobs }
    }
}
