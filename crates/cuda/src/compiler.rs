//! NVRTC, which compiles each kernel when it is first needed.
//!
//! It is loaded here and not through `cudarc`, which can neither look inside Python's packages nor
//! choose the version that the driver accepts.

use std::ffi::{CString, c_char, c_int, c_void};
use std::path::PathBuf;
use std::ptr;
use std::sync::{Mutex, OnceLock};

use libloading::Library;
use nthdim_core::{Result, bail, error};

use crate::driver::lock;

static PACKAGE_FOLDERS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());
static NVRTC: OnceLock<Nvrtc> = OnceLock::new();

/// Names the folders, such as `site-packages`, that may hold NVIDIA's Python package of NVRTC.
pub fn set_package_folders(folders: Vec<PathBuf>) {
    *lock(&PACKAGE_FOLDERS) = folders;
}

/// What kernels are compiled for.
#[derive(Clone, Copy)]
pub(crate) struct Target {
    /// The major version of CUDA that the driver supports.
    pub driver: i32,
    /// The compute capability: 90 for 9.0.
    pub architecture: i32,
}

type Program = *mut c_void;
type Texts = *const *const c_char;

/// The functions that give the length and the bytes of one product of a compilation.
type Product = (
    unsafe extern "C" fn(Program, *mut usize) -> c_int,
    unsafe extern "C" fn(Program, *mut c_char) -> c_int,
);

struct Nvrtc {
    create: unsafe extern "C" fn(
        *mut Program,
        *const c_char,
        *const c_char,
        c_int,
        Texts,
        Texts,
    ) -> c_int,
    compile: unsafe extern "C" fn(Program, c_int, Texts) -> c_int,
    destroy: unsafe extern "C" fn(*mut Program) -> c_int,
    log: Product,
    cubin: Product,
    ptx: Product,
    architectures: Vec<c_int>,
    _libraries: (Library, Option<Library>),
}

/// Where NVRTC may be, the best first. A driver refuses code from a later major version than its own.
fn places(driver: i32) -> Vec<PathBuf> {
    if let Some(chosen) = std::env::var_os("NTHDIM_NVRTC") {
        return vec![chosen.into()];
    }
    let mut places = Vec::new();
    for major in (12..=driver).rev() {
        let file = format!("libnvrtc.so.{major}");
        for folder in lock(&PACKAGE_FOLDERS).iter() {
            let packages = [format!("nvidia/cu{major}/lib"), "nvidia/cuda_nvrtc/lib".to_owned()];
            places.extend(packages.map(|package| folder.join(package).join(&file)));
        }
        places.extend([PathBuf::from(&file), PathBuf::from("/usr/local/cuda/lib64").join(&file)]);
    }
    places
}

impl Nvrtc {
    fn get(driver: i32) -> Result<&'static Self> {
        if let Some(nvrtc) = NVRTC.get() {
            return Ok(nvrtc);
        }
        let Some(nvrtc) = places(driver).into_iter().find_map(|place| Self::load(place).ok())
        else {
            let package = if driver == 12 { "nvidia-cuda-nvrtc-cu12" } else { "nthdim[cuda]" };
            bail!(
                Value,
                "GPU kernels need NVRTC: install the Python package {package} or the CUDA toolkit, \
                 or set NTHDIM_NVRTC to the path of libnvrtc"
            );
        };
        Ok(NVRTC.get_or_init(|| nvrtc))
    }

    fn load(place: PathBuf) -> Result<Self, libloading::Error> {
        type List = unsafe extern "C" fn(*mut c_int) -> c_int;
        type Version = unsafe extern "C" fn(*mut c_int, *mut c_int) -> c_int;
        // SAFETY: the types are those of `nvrtc.h`, and the functions live as long as the library.
        unsafe {
            let library = Library::new(&place)?;
            // NVRTC opens its library of builtins by name, and finds the one beside it only if that is loaded.
            let (mut major, mut minor) = (0, 0);
            library.get::<Version>("nvrtcVersion")?(&mut major, &mut minor);
            let builtins = place.with_file_name(format!("libnvrtc-builtins.so.{major}.{minor}"));
            let mut count = 0;
            library.get::<List>("nvrtcGetNumSupportedArchs")?(&mut count);
            let mut architectures = vec![0; count as usize];
            library.get::<List>("nvrtcGetSupportedArchs")?(architectures.as_mut_ptr());
            let product = |name: &str| -> Result<Product, libloading::Error> {
                Ok((*library.get(format!("{name}Size"))?, *library.get(name)?))
            };
            Ok(Self {
                create: *library.get("nvrtcCreateProgram")?,
                compile: *library.get("nvrtcCompileProgram")?,
                destroy: *library.get("nvrtcDestroyProgram")?,
                log: product("nvrtcGetProgramLog")?,
                cubin: product("nvrtcGetCUBIN")?,
                ptx: product("nvrtcGetPTX")?,
                architectures,
                _libraries: (library, Library::new(builtins).ok()),
            })
        }
    }
}

/// An image of `source` that the driver can load.
///
/// It is machine code, which any driver of NVRTC's major version accepts. Only a GPU newer than
/// NVRTC gets PTX, for the driver to finish.
pub(crate) fn compile(source: &str, Target { driver, architecture }: Target) -> Result<Vec<u8>> {
    let nvrtc = Nvrtc::get(driver)?;
    let Some(&known) = nvrtc.architectures.iter().filter(|&&known| known <= architecture).max()
    else {
        bail!(Value, "this GPU is too old for this NVRTC; install nvidia-cuda-nvrtc-cu12 instead");
    };
    let (kind, image) =
        if known == architecture { ("sm", nvrtc.cubin) } else { ("compute", nvrtc.ptx) };
    let terminated = |text: &str| CString::new(text).expect("generated text has no zero bytes");
    let (source, target) =
        (terminated(source), terminated(&format!("--gpu-architecture={kind}_{known}")));
    // A fused multiply-add rounds differently from the CPU's two operations.
    let options = [&*target, c"--std=c++17", c"--fmad=false"].map(|option| option.as_ptr());
    let (mut program, name, none) = (ptr::null_mut(), c"nthdim.cu".as_ptr(), ptr::null());
    // SAFETY: the strings are terminated, the counts are right, and each product gets the room
    // that it asks for.
    unsafe {
        if (nvrtc.create)(&mut program, source.as_ptr(), name, 0, none, none) != 0 {
            bail!(Memory, "NVRTC cannot start a compilation");
        }
        let status = (nvrtc.compile)(program, options.len() as c_int, options.as_ptr());
        let ((measure, read), mut len) = (if status == 0 { image } else { nvrtc.log }, 0);
        measure(program, &mut len);
        let mut bytes = vec![0u8; len];
        read(program, bytes.as_mut_ptr().cast());
        (nvrtc.destroy)(&mut program);
        if status == 0 {
            return Ok(bytes);
        }
        let log = String::from_utf8_lossy(&bytes);
        Err(error!(Io, "NVRTC error {status}: {}", log.trim_end_matches(['\0', '\n'])))
    }
}
