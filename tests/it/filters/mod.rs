//! The stages that judge and edit rows, and the account that a run gives of the rows that it dropped.

mod blocklist;
mod decontaminate;
mod dedup;
mod fasttext;
mod funnel;
mod only;
mod order;
mod quality;
mod sql;
mod verdicts;
