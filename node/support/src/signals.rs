//! Being asked to stop.

use std::io;

/// Calls `on_request` on a thread of its own for each Ctrl-C and SIGTERM, with `true` from the
/// second request on.
///
/// A closed terminal is a request too, unless SIGHUP was ignored at the start, as under `nohup`.
/// It is never a second one, because the shell and the kernel may each report it.
#[cfg(unix)]
pub fn on_stop(mut on_request: impl FnMut(bool) + Send + 'static) -> io::Result<()> {
    use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

    // Only Linux tells without `unsafe`. Elsewhere SIGHUP is left as it is.
    let status = crate::file::read_text("/proc/self/status".as_ref(), crate::file::MIB);
    let ignored = status.ok().and_then(|status| {
        let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"))?;
        u128::from_str_radix(mask.trim(), 16).ok()
    });
    let mut wanted = vec![SIGINT, SIGTERM];
    let hangup_bit = 1 << (SIGHUP - 1);
    if ignored.is_some_and(|mask| mask & hangup_bit == 0) {
        wanted.push(SIGHUP);
    }
    let mut signals = signal_hook::iterator::Signals::new(wanted)?;
    let listen = move || {
        let mut is_repeat = false;
        for signal in signals.forever() {
            if !is_repeat || signal != SIGHUP {
                on_request(is_repeat);
            }
            is_repeat = true;
        }
    };
    std::thread::Builder::new().name("signals".into()).spawn(listen).map(drop)
}

/// Calls `on_request` on a thread of its own for each Ctrl-C, with `true` from the second on.
#[cfg(not(unix))]
pub fn on_stop(mut on_request: impl FnMut(bool) + Send + 'static) -> io::Result<()> {
    let mut is_repeat = false;
    let handler = move || {
        on_request(is_repeat);
        is_repeat = true;
    };
    ctrlc::set_handler(handler).map_err(io::Error::other)
}

/// Calls `on_request` for the first request that [`on_stop`] would report, so that the program can
/// stop in good order. A second request ends the process at once, with status 1.
pub fn on_first_stop(mut on_request: impl FnMut() + Send + 'static) -> io::Result<()> {
    on_stop(move |is_repeat| {
        if is_repeat {
            std::process::exit(1);
        }
        on_request();
    })
}

/// Calls `on_end` on a thread of its own when stdin closes. If stdin is a pipe, that happens however
/// the program that started this one ends.
pub fn on_stdin_end(on_end: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let listen = move || {
        io::copy(&mut io::stdin(), &mut io::sink()).ok();
        on_end();
    };
    std::thread::Builder::new().name("stdin".into()).spawn(listen).map(drop)
}
