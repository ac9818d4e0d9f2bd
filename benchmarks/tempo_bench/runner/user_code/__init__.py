"""Running a user's model file, and knowing which other files its scores rest on."""
