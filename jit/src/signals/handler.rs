//! The signal handlers. They touch only the interrupted thread's own record of its call.

use super::Stop;
use super::machine::{self, Landing};
use libc::{c_int, c_void, siginfo_t};
use std::cell::Cell;
use std::sync::OnceLock;
use std::{mem, ptr, time::Duration};

const FAULTS: [c_int; 5] = [
    libc::SIGILL,
    libc::SIGFPE,
    libc::SIGSEGV,
    libc::SIGBUS,
    libc::SIGTRAP,
];

/// The period of the timer, in processor time. The system signals the thread that is running.
const TICK: Duration = Duration::from_millis(20);

struct Call {
    landing: Landing,
    time_left: Cell<Duration>,
    stop: Cell<Option<Stop>>,
}

thread_local! {
    static CURRENT: Cell<*const Call> = const { Cell::new(ptr::null()) };
}

/// The handlers that ours replaced, in the order of `FAULTS`.
static PREVIOUS: OnceLock<[libc::sigaction; FAULTS.len()]> = OnceLock::new();

/// # Safety
///
/// As for [`catch_traps`](super::catch_traps).
pub(super) unsafe fn call(entry: *const u8, data: *mut u8, limit: Duration) -> Result<(), Stop> {
    PREVIOUS.get_or_init(install);
    let call = Call {
        landing: Landing::default(),
        // The first tick may come at once.
        time_left: Cell::new(limit.saturating_add(TICK)),
        stop: Cell::new(None),
    };
    let outer = CURRENT.replace(&raw const call);
    // SAFETY: the caller's promise.
    unsafe { machine::enter(entry, data, &call.landing) };
    CURRENT.set(outer);
    call.stop.get().map_or(Ok(()), Err)
}

fn install() -> [libc::sigaction; FAULTS.len()] {
    let previous = FAULTS.map(handle);
    handle(libc::SIGVTALRM);
    let period = libc::timeval {
        tv_sec: 0,
        tv_usec: TICK.subsec_micros() as _,
    };
    let timer = libc::itimerval {
        it_interval: period,
        it_value: period,
    };
    // SAFETY: `timer` is valid, and its signal has a handler.
    let status = unsafe { libc::setitimer(libc::ITIMER_VIRTUAL, &timer, ptr::null_mut()) };
    assert_eq!(status, 0, "cannot start the timer");
    previous
}

fn handle(signal: c_int) -> libc::sigaction {
    // SAFETY: zeros are a valid `sigaction`, and `on_signal` has the signature for `SA_SIGINFO`.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        let mut previous = mem::zeroed();
        action.sa_sigaction = on_signal as *const () as usize;
        // Rust gives each thread a signal stack, on which a stack overflow can be handled.
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_RESTART;
        // A tick must not interrupt the handling of a fault.
        libc::sigfillset(&mut action.sa_mask);
        let status = libc::sigaction(signal, &action, &mut previous);
        assert_eq!(status, 0, "cannot handle signal {signal}");
        previous
    }
}

unsafe extern "C" fn on_signal(signal: c_int, _: *mut siginfo_t, context: *mut c_void) {
    // SAFETY: `CURRENT` is null, or points into a frame of `call` that is live on this thread.
    let call = unsafe { CURRENT.get().as_ref() };
    let Some(call) = call.filter(|call| call.landing.is_armed()) else {
        return pass_on(signal);
    };
    let is_tick = signal == libc::SIGVTALRM;
    if is_tick && let Some(left) = call.time_left.get().checked_sub(TICK) {
        return call.time_left.set(left);
    }
    // SAFETY: the system gave us `context`, and the landing is armed.
    let pc = unsafe { machine::redirect(context.cast(), &call.landing) };
    let by_access = matches!(signal, libc::SIGSEGV | libc::SIGBUS);
    call.stop.set(Some(match is_tick {
        true => Stop::TimeLimit,
        false => Stop::Signal { pc, by_access },
    }));
}

/// Puts the previous handler back. The faulting instruction then runs again, and meets it.
fn pass_on(signal: c_int) {
    let Some(index) = FAULTS.iter().position(|&fault| fault == signal) else {
        return;
    };
    if let Some(previous) = PREVIOUS.get() {
        // SAFETY: this action was installed before.
        unsafe { libc::sigaction(signal, &previous[index], ptr::null_mut()) };
    }
}
