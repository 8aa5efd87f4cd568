"""What any job needs of its machine: safe files, the cache, devices, threads, progress and start-up."""
