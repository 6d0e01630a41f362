# shellcheck shell=bash
# A software Vulkan driver that has cooperative matrices. Source it after lib.sh.

# Installs conda-forge's, as Debian's Mesa is too old, and sets `lavapipe` to the file that
# VK_DRIVER_FILES is to name. The tests look for it there too. It fails without conda.
use_lavapipe() {
    local version=26.2.3 folder
    # shellcheck disable=SC2154 # lib.sh sets it.
    folder=$cache/lavapipe-$version
    need_packages libvulkan1
    from_conda "$folder" "mesa-lavapipe=$version" ||
        { say "lavapipe $version could not be installed: that needs micromamba, mamba or conda" && return 1; }
    lavapipe=$cache/lavapipe.json
    ln -sf "$folder"/share/vulkan/icd.d/lvp_icd.*.json "$lavapipe"
}
