"""The pictures of a backward pass: word what each node did, and step through the boxes."""
