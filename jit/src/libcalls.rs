//! The library functions that Cranelift's code may call.

use cranelift_codegen::ir::LibCall;

/// The address of the function that does `libcall`, if the harness has one.
pub(crate) fn address(libcall: LibCall) -> Option<*const u8> {
    macro_rules! method {
        ($float:ident :: $method:ident($($arg:ident),+)) => {{
            extern "C" fn call($($arg: $float),+) -> $float {
                $float::$method($($arg),+)
            }
            call as *const u8
        }};
    }
    Some(match libcall {
        LibCall::CeilF32 => method!(f32::ceil(x)),
        LibCall::CeilF64 => method!(f64::ceil(x)),
        LibCall::FloorF32 => method!(f32::floor(x)),
        LibCall::FloorF64 => method!(f64::floor(x)),
        LibCall::TruncF32 => method!(f32::trunc(x)),
        LibCall::TruncF64 => method!(f64::trunc(x)),
        LibCall::NearestF32 => method!(f32::round_ties_even(x)),
        LibCall::NearestF64 => method!(f64::round_ties_even(x)),
        LibCall::FmaF32 => method!(f32::mul_add(x, y, z)),
        LibCall::FmaF64 => method!(f64::mul_add(x, y, z)),
        LibCall::Memcpy => libc::memcpy as *const u8,
        LibCall::Memmove => libc::memmove as *const u8,
        LibCall::Memset => libc::memset as *const u8,
        LibCall::Memcmp => libc::memcmp as *const u8,
        _ => return None,
    })
}
