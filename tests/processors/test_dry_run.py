from pathlib import Path

import pytest
from cloud import Cloud, Runtime
from sklearn.datasets import make_blobs

import qlassify as ql
from qlassify import photonic, qubit


def test_a_dry_run_prints_the_cost_and_writes_nothing(cli, flowers):
    flowers[::3].to_csv("f.csv", index=False)
    train = "train", "f.csv", "--target", "species", "--model", "reservoir", "--set", "modes=5"
    there = "--processor", "local", "--shots", 100, "--dry-run"
    assert "2 jobs of up to 5,000 shots" in cli(*train, *there, "--out", "m")
    assert [path.name for path in Path().iterdir()] == ["f.csv"]
    cli(*train, "--out", "m")
    assert "up to 5,000 shots" in cli("predict", "m", "f.csv", *there, "--out", "p.csv")
    assert sorted(path.name for path in Path().iterdir()) == ["f.csv", "m"]
    assert "go with --processor" in cli(*train, "--dry-run", "--out", "m", fails=True)


def test_a_dry_run_counts_what_a_whole_training_run_sends():
    data, y = make_blobs(10, centers=2, random_state=1)
    model, cloud = (
        ql.make_model("vqc", preset="paper", epochs=2, random_state=0),
        Cloud(row_seconds=31),
    )
    cost = ql.dry_run(model, cloud.processor(), lambda there: there.fit(data, y), shots=1000)
    assert not cloud.posts
    ql.run_on(model, cloud.processor(), shots=1000, max_shots=10**11).fit(data, y)
    assert cost.jobs == len(cloud.jobs)
    assert cost.shots == pytest.approx(cloud.shots, rel=0.15)
    assert cost.seconds == sum(job.seconds for job in cloud.jobs.values())


def test_loss_raises_the_expected_shots_and_time():
    layer = photonic.Layer(photonic.Circuit(4), [1] * 4, photonic.Probabilities("unbunched"))
    cost = ql.dry_run(layer, Cloud(transmittance=0.03).processor(), lambda there: there())
    pulses = (1.2 * 10_000 + 500) / 0.03**4
    assert cost.shots == pytest.approx(pulses * (1 - 0.97**4))
    assert cost.seconds == pytest.approx(7 + pulses / 4.94e6)
    assert cost.jobs == 12


def test_a_dry_run_splits_a_qiskit_row_as_the_real_one_would():
    layer, sampler = qubit.Layer(qubit.Circuit(1), qubit.Expectation(["X", "Z"])), Runtime()
    cost = ql.dry_run(layer, sampler, lambda there: there(), shots=12_000_000)
    assert (cost.jobs, cost.shots, cost.seconds) == (3, 24_000_000, pytest.approx(8400))
    assert "3 jobs of up to 24,000,000 shots in all, about 2.3 hours" in str(cost)
    assert not sampler.jobs
