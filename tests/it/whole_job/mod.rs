//! The pretraining recipe, in which every kind of pass follows another.

mod recipe;
