"""`trailbeam sync`: reads AWS, and posts what it finds to the server."""
