"""`hpc-exporter check`: what each source shows this account, and how to mend what fails."""
