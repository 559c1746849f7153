//! Every instruction set that this machine can run gives the same results.

use nthdim_core::op::{Func, Reduction};
use nthdim_core::{DType, Dense, Kind, TimeBase};
use nthdim_kernels::fold::{Folder, ROWS_AT_ONCE};
use nthdim_kernels::map::Level;

use super::{BLOCK, Interpreter, Program, ValueId, cast, readers};

/// The best level first, and the baseline last.
fn levels() -> Vec<Level> {
    let mut levels = vec![Level::new()];
    #[cfg(target_arch = "x86_64")]
    levels.extend(Level::new().as_avx2().map(Level::Avx2));
    levels.push(Level::baseline());
    levels
}

fn dtypes() -> impl Iterator<Item = DType> {
    DType::NUMERIC.into_iter().chain([DType::Timedelta(TimeBase::Second.into())])
}

/// Small whole numbers, fractions, and every bit pattern.
fn noise(rng: &mut fastrand::Rng, dtype: DType) -> Dense {
    let len = BLOCK - 3;
    let ordinary = |i| if i % 2 == 0 { f64::from(rng.i8(0..9)) } else { rng.f64() * 3.0 };
    let ordinary = Dense::from_slice(&(0..len).map(ordinary).collect::<Vec<_>>(), &[len]).unwrap();
    let mut x = cast(&ordinary, dtype).unwrap();
    if dtype.time_unit().is_none() {
        rng.fill(&mut x.cells_mut().unwrap()[..len / 3 * dtype.size()]);
    }
    x
}

fn run(program: &Program, inputs: &[&Dense], level: Level) -> Option<Dense> {
    let mut out = Dense::empty(program.dtype(), inputs[0].shape()).unwrap();
    let readers = readers(inputs, &[], inputs[0].shape(), None).unwrap();
    let mut interpreter = Interpreter::new(program, &readers);
    interpreter.level = level;
    interpreter.write(0, out.cells_mut().unwrap()).ok().map(|()| out)
}

/// Holds the program to one result at every level; the baseline's may be `ulps` off.
fn check(
    name: &str,
    inputs: &[&Dense],
    ulps: f64,
    step: impl Fn(&mut Program, &[ValueId]) -> Option<ValueId>,
) {
    let mut program = Program::default();
    let values: Vec<_> = inputs.iter().map(|x| program.input(x.dtype())).collect();
    let Some(result) = step(&mut program, &values) else { return };
    program.finish(result);
    let results: Vec<_> = levels().into_iter().map(|level| run(&program, inputs, level)).collect();
    for (place, other) in results.iter().enumerate().skip(1) {
        assert_eq!(results[0].is_some(), other.is_some(), "{name}");
        let (Some(best), Some(other)) = (&results[0], other) else { continue };
        let Some(limits) = best.dtype().float_limits() else {
            assert!(best.cells::<u8>() == other.cells::<u8>(), "{name} at level {place}");
            continue;
        };
        let slack = if place + 1 == results.len() { ulps * limits.eps } else { 0.0 };
        let [best, other] = [best, other].map(|x| cast(x, DType::C128).unwrap());
        for (&x, &y) in best.cells::<f64>().iter().zip(other.cells::<f64>()) {
            let near = (x - y).abs() <= slack * x.abs().max(limits.smallest_normal);
            assert!(
                x == y || near || (x.is_nan() && y.is_nan()),
                "{name} at level {place}: {x}, {y}"
            );
        }
    }
}

#[test]
fn functions_and_casts_agree_at_every_level() {
    let mut rng = fastrand::Rng::with_seed(1);
    for dtype in dtypes() {
        let inputs = [(); 3].map(|()| noise(&mut rng, dtype));
        let inputs = inputs.each_ref();
        for &func in Func::ALL {
            let ulps = match func {
                // Near its zero the result is a difference of larger terms.
                Func::Logaddexp => 1000.0,
                _ if func.is_slow() || (func == Func::Abs && dtype.kind() == Kind::Complex) => 4.0,
                _ => 0.0,
            };
            let name = format!("{} of {dtype}", func.name());
            check(&name, &inputs[..func.arity()], ulps, |program, values| {
                program.apply(func, values).ok()
            });
        }
        for to in dtypes() {
            check(&format!("{dtype} to {to}"), &inputs[..1], 0.0, |program, x| {
                program.cast(x[0], to).ok()
            });
        }
    }
}

#[test]
fn reductions_agree_at_every_level() {
    use Reduction::*;
    let mut rng = fastrand::Rng::with_seed(2);
    let reductions = [Sum, Prod, Mean, Std(1.0), Min, Max, ArgMin, ArgMax, Any, All, CountNonzero];
    for (dtype, skip_nan) in dtypes().flat_map(|dtype| [(dtype, false), (dtype, true)]) {
        for reduction in
            reductions.into_iter().filter(|reduction| reduction.dtype(dtype, None).is_ok())
        {
            let lanes = 101;
            let rows = 2 + ROWS_AT_ONCE;
            let folder = Folder::new(reduction, skip_nan, dtype, rows, lanes);
            let x = cast(&noise(&mut rng, dtype), folder.input).unwrap();
            let x = &x.cells::<u8>()[..lanes * rows * folder.input.size()];
            let fold = |level| {
                let mut states = vec![0; lanes * folder.planes()];
                folder.reset(&mut states);
                folder.push_table(level, &mut states, x, 0);
                folder.push_columns(level, &mut states, &x[x.len() - x.len() / rows..], lanes * 9);
                let mut row = vec![0; folder.planes()];
                folder.reset(&mut row);
                folder.push_rows(level, &mut row, &x[x.len() / rows * 4..], 0);
                // The bits of a NaN may depend on the order of an instruction's operands.
                let known = |word: u64| if f64::from_bits(word).is_nan() { u64::MAX } else { word };
                let is_float =
                    matches!(reduction, Sum | Prod | Mean | Std(_)) && folder.output != DType::I64;
                states
                    .into_iter()
                    .chain(row)
                    .map(|word| if is_float { known(word) } else { word })
                    .collect()
            };
            let results: Vec<Vec<u64>> = levels().into_iter().map(fold).collect();
            assert!(results.iter().all(|states| *states == results[0]), "{reduction:?} of {dtype}");
        }
    }
}
