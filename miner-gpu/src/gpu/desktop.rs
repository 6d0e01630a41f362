//! Keeps the Vulkan drivers from looking for a desktop that is not there.
#![allow(unsafe_code)]

use std::{env, path::Path};

/// Mesa asks Wayland which card shows the desktop. Without `XDG_RUNTIME_DIR`, as under `ssh`,
/// `sudo` or a service, Wayland's library prints a line that starts with `error:`, and all goes on.
/// Given the full path of a display that cannot answer, it fails in silence.
///
/// It must be called before the process has a second thread.
pub(crate) fn silence_missing_desktop() {
    let is_full_path = |name| env::var_os(name).is_some_and(|path| Path::new(&path).is_absolute());
    let may_have_desktop = is_full_path("XDG_RUNTIME_DIR") || is_full_path("WAYLAND_DISPLAY");
    if cfg!(target_os = "linux") && !may_have_desktop {
        // SAFETY: there is no other thread, which could be reading the environment.
        unsafe { env::set_var("WAYLAND_DISPLAY", "/dev/null") };
    }
}
