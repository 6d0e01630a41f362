//! Lets binaries find a prebuilt RocksDB at run time. Every package that links it uses this script.

fn main() {
    println!("cargo::rerun-if-env-changed=ROCKSDB_LIB_DIR");
    println!("cargo::rerun-if-env-changed=ROCKSDB_STATIC");
    let is_shared = std::env::var_os("ROCKSDB_STATIC").is_none();
    if let (Ok(folder), true) = (std::env::var("ROCKSDB_LIB_DIR"), is_shared) {
        println!("cargo::rustc-link-arg=-Wl,-rpath,{folder}");
    }
}
