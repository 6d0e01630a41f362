//! Sheets of payments, as people and other programs save them.
