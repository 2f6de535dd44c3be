//! Moves batches through the plan.
