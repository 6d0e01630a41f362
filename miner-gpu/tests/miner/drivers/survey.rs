//! How cards are found and numbered.
