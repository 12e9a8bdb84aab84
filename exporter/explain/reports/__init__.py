"""What `status`, `job` and the pages say. Each report is made once, and `views` renders it."""
