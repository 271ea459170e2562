"""What the operator touches and sees."""
