# The committed sample data is exactly what its program writes.
fresh_samples=$(mktemp -d)
cargo run --quiet --locked --example make_sample_data -- "$fresh_samples"
diff --recursive --exclude README.md "$fresh_samples" sample-data
rm -r "$fresh_samples"
