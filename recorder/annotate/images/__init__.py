"""What the cameras add to the default scores: failures that the joints do not show."""
