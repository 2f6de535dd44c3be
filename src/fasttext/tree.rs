//! The Huffman tree of a hierarchical softmax. The file does not store it: it follows from the labels' counts.

/// Nodes are numbered with the labels first, then the forks in the order in which they were made. The root is last.
/// Fork `i` is node `labels + i`, and row `i` of the output layer gives the probability of its second child.
pub struct Tree {
    /// The two children of each fork.
    pub forks: Vec<[u32; 2]>,
    /// For each node but the root: twice its parent's number among the forks, plus 1 if it is the second child.
    pub parents: Vec<u32>,
}

impl Tree {
    /// `counts` must be positive and in descending order, which keeps the tree shallow. There must be at least one.
    pub fn new(counts: &[u64]) -> Self {
        let labels = counts.len();
        let mut tree = Self { forks: Vec::new(), parents: vec![0; 2 * labels - 2] };
        // Both the labels and the forks wait in order of count, so the rarest node is at the head of one of them.
        let (mut labels_left, mut next_fork, mut fork_counts) = (labels, 0, Vec::<u128>::new());
        for fork in 0..labels - 1 {
            let mut total = 0;
            let children = [0, 1].map(|side| {
                let label_count = labels_left.checked_sub(1).map_or(u128::MAX, |label| counts[label].into());
                let fork_count = fork_counts.get(next_fork).copied().unwrap_or(u128::MAX);
                total += label_count.min(fork_count);
                // On a tie fastText takes the fork. Taking the label would give another tree than the trained one.
                let node = if label_count < fork_count {
                    labels_left -= 1;
                    labels_left
                } else {
                    next_fork += 1;
                    labels + next_fork - 1
                };
                tree.parents[node] = 2 * fork as u32 + side;
                node as u32
            });
            tree.forks.push(children);
            fork_counts.push(total);
        }
        tree
    }

    pub fn labels(&self) -> usize {
        self.forks.len() + 1
    }

    pub fn root(&self) -> usize {
        self.parents.len()
    }

    /// Each fork above a label, and which of its children leads to the label.
    pub fn path(&self, label: usize) -> impl Iterator<Item = (usize, usize)> {
        let above = |node: usize| self.parents.get(node).map(|&parent| (parent as usize / 2, parent as usize % 2));
        std::iter::successors(above(label), move |&(fork, _)| above(self.labels() + fork))
    }
}
