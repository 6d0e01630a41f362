//! Key files, wallets, and the words that restore them.
