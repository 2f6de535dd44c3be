//! How a split, a mix and a global shuffle are run: under kills, shards, races, damage and changing inputs.

mod crashes;
mod damage;
mod fixture;
mod frozen;
mod incremental;
mod overwrite;
mod races;
mod shards;
mod space;
mod unreadable;
