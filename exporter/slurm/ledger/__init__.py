"""Turns listings and accounting into counters. `ledger` has a worked example."""
