from tests.lab.exporter import once, run


def test_nodes_that_a_partition_has_and_the_list_lacks(slurm):
    def partial():
        got = once("--collect=node", env=slurm.env)
        return got.value("hpc_exporter_source_partial", source="scontrol-node")

    assert partial() == 0
    slurm.texts["partition"] += "PartitionName=burst\n   State=UP TotalCPUs=12 TotalNodes=3\n"
    assert partial() == 1
    done = run("check", env=slurm.env)
    assert done.returncode == 1
    assert "PrivateData=cloud" in done.stdout
    assert "burst" not in done.stdout
