"""What passes between capture and the builder: each take's journal, and the builder's reports."""
