//! What differs by processor and system: entering code so that it can be left from anywhere.
//!
//! `enter` saves or gives up every register, so restoring two, the stack pointer and the program
//! counter, is all that a handler must do.

use std::arch::asm;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Where a call comes back to. `sp` is zero unless the call is under way.
#[derive(Default)]
#[repr(C)]
pub(super) struct Landing {
    sp: AtomicUsize,
    pc: AtomicUsize,
}

impl Landing {
    pub(super) fn is_armed(&self) -> bool {
        self.sp.load(Relaxed) != 0
    }
}

/// # Safety
///
/// `entry` must be an `extern "C" fn(*mut u8)` that is safe to call with `data`.
pub(super) unsafe fn enter(entry: *const u8, data: *mut u8, landing: &Landing) {
    // SAFETY: the registers that cannot be named as clobbered are saved on the stack, which stays
    // aligned. After the label, nothing but the stack pointer is relied on.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        asm!(
            "push rbx", "push rbp", "push rdx", "push rdx",
            "lea rax, [rip + 2f]",
            "mov [rdx + 8], rax",
            "mov [rdx], rsp",
            "call rsi",
            "2:",
            "mov rdx, [rsp]",
            "mov qword ptr [rdx], 0",
            "add rsp, 16", "pop rbp", "pop rbx",
            in("rdi") data, in("rsi") entry, in("rdx") landing,
            out("r12") _, out("r13") _, out("r14") _, out("r15") _,
            clobber_abi("C"),
        );
    }
    // SAFETY: as above.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        asm!(
            "stp x19, x29, [sp, #-32]!",
            "str x2, [sp, #16]",
            "adr x9, 2f",
            "str x9, [x2, #8]",
            "mov x9, sp",
            "str x9, [x2]",
            "blr x1",
            "2:",
            "ldr x2, [sp, #16]",
            "str xzr, [x2]",
            "ldp x19, x29, [sp], #32",
            in("x0") data, in("x1") entry, in("x2") landing,
            out("x20") _, out("x21") _, out("x22") _, out("x23") _, out("x24") _,
            out("x25") _, out("x26") _, out("x27") _, out("x28") _,
            clobber_abi("C"),
        );
    }
}

/// Makes the interrupted thread go on at `landing`, and tells where it was.
///
/// # Safety
///
/// `context` must be that of the running signal handler, and `landing` armed by the same thread.
pub(super) unsafe fn redirect(context: *mut libc::ucontext_t, landing: &Landing) -> usize {
    // SAFETY: the caller's promise.
    let (pc, sp) = unsafe {
        let machine = &mut (*context).uc_mcontext;
        cfg_select! {
            all(target_os = "linux", target_arch = "x86_64") => {
                let registers = machine.gregs.as_mut_ptr();
                let register = |index| &mut *registers.add(index as usize);
                (register(libc::REG_RIP), register(libc::REG_RSP))
            }
            target_os = "linux" => { (&mut machine.pc, &mut machine.sp) }
            target_arch = "x86_64" => { (&mut (**machine).__ss.__rip, &mut (**machine).__ss.__rsp) }
            _ => { (&mut (**machine).__ss.__pc, &mut (**machine).__ss.__sp) }
        }
    };
    *sp = landing.sp.load(Relaxed) as _;
    std::mem::replace(pc, landing.pc.load(Relaxed) as _) as usize
}
