"""The tables of causes of jobs and nodes. Series, reports, rules and the manual all read them."""
