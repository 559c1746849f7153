use nthdim::graph::Compiled;
use nthdim::{Array, DType, Device, ErrorKind, Result, array, s};

#[test]
fn names_read_back() -> Result<()> {
    for device in [Device::Cpu, Device::Cuda(3)] {
        assert_eq!(device.to_string().parse::<Device>()?, device);
    }
    assert_eq!("cuda".parse::<Device>()?, Device::Cuda(0));
    assert!("cuda:x".parse::<Device>().is_err());
    Ok(())
}

#[test]
fn a_missing_gpu_is_an_error() {
    let error = array![1, 2].to_device(Device::Cuda(99)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Value);
    assert!(error.to_string().starts_with("cannot use cuda:99: "));
}

#[test]
#[ignore = "needs a GPU"]
fn arrays_on_a_gpu_are_values() -> Result<()> {
    let gpu = Device::Cuda(0);
    let mut x = array![[1, 2, 3], [4, 5, 6]].to_device(gpu)?;
    let (row, deferred) = (x.slice(s![0])?, (&x.lazy() * 2)?);
    x.assign(s![0], &0.into())?;
    assert_eq!(x.to_device(Device::Cpu)?, array![[0, 0, 0], [4, 5, 6]]);
    assert_eq!(row.to_vec::<i32>()?, [1, 2, 3]);
    assert_eq!(deferred.median(1)?.to_vec::<f64>()?, [4.0, 10.0]);

    let double = Compiled::new(|x: &[Array]| Ok(vec![(&x[0] + &x[0])?]));
    for device in [gpu, Device::Cpu] {
        assert_eq!(double.call(&[&row.to_device(device)?])?[0].device(), device);
    }
    x.reset(DType::U16, &[2], gpu)?;
    assert_eq!((x.device(), x.to_vec::<u16>()?), (gpu, vec![0, 0]));
    Ok(())
}
