//! The pretraining recipe, in which every kind of pass follows another.

mod all_at_once;
mod disk;
mod fixture;
mod full_disk;
mod gpu;
mod killer;
mod kills;
mod late_files;
mod recipe;
mod s3;
mod shards;
mod slurm;
