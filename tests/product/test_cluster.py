"""Work per recording on a Dask cluster of processes on loopback."""

import psutil
import pytest
from distributed import LocalCluster

from acquisition import parallel
from acquisition.errors import RefusedError
from rig.jobs import fatigue, files, labels, models
from rig.simulator import simulate_recording
from tests.support import run_tirerig

pytestmark = pytest.mark.realtime
LOCAL = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(
        n_workers=2, threads_per_worker=1, worker_dashboard_address="127.0.0.1:0", **LOCAL
    ) as local_cluster:
        yield local_cluster


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    directory = tmp_path_factory.mktemp("sources")
    for seed in range(10):
        recording = simulate_recording(8, 1600 + 250 * seed, 200e3, 14.0, seed=seed)
        recording.save(directory, f"take_{seed}")
    return sorted(directory.glob("recordings/*.tdms"))


def run_pipeline(sources, model, directory):
    campaign = directory / "campaign"
    files.import_files(sources, campaign, pressure="200 kPa")
    labels.label(campaign, channel="radial", csv=directory / "labels.csv")
    models.estimate(campaign, model, directory / "forces.csv")
    fatigue.rainflow(campaign, "load_cell", directory / "cycles.csv")
    fitted = models.train(
        "fatigue", campaign, directory / "m", channels=["radial"], targets=["load_cell"], window="0.5 s"
    )
    return {path.name: path.read_text() for path in directory.glob("*.csv")}, fitted.card.scores


def test_a_cluster_gives_the_results_of_one_machine(cluster, sources, demo, tmp_path):
    tables, scores = run_pipeline(sources, demo / "force.model", tmp_path / "here")
    before = cluster.scheduler.n_tasks
    with parallel.scheduler(cluster.scheduler_address):
        assert run_pipeline(sources, demo / "force.model", tmp_path / "there") == (
            tables,
            pytest.approx(scores),
        )
    assert cluster.scheduler.n_tasks - before >= 5 * len(sources)
    assert tables["forces.csv"].count(",ok,") > 300


def test_a_worker_killed_in_mid_job_changes_nothing(cluster, sources, demo, tmp_path):
    files.import_files(sources, tmp_path / "campaign", pressure="200 kPa")
    models.estimate(tmp_path / "campaign", demo / "force.model", tmp_path / "here.csv")
    busy = []

    def kill_busiest_worker(stage, done, total):
        if done == 1:
            workers = cluster.scheduler.workers.values()
            busy.append(max(workers, key=lambda worker: len(worker.processing)))
            assert busy[0].processing
            nanny = next(
                candidate
                for candidate in cluster.workers.values()
                if candidate.worker_address == busy[0].address
            )
            psutil.Process(nanny.pid).kill()

    with parallel.scheduler(cluster.scheduler_address):
        models.estimate(
            tmp_path / "campaign", demo / "force.model", tmp_path / "there.csv", progress=kill_busiest_worker
        )
    assert busy[0].address not in cluster.scheduler.workers
    assert (tmp_path / "there.csv").read_text() == (tmp_path / "here.csv").read_text()


def test_a_workers_refusal_reaches_the_command_line(cluster, demo, tmp_path):
    (tmp_path / "slow.csv").write_text("time [s],a [V],b [V]\n0,1,2\n1,2,3\n2,1,2\n")
    files.import_files([tmp_path / "slow.csv"], tmp_path / "campaign")
    options = ["--model", demo / "force.model", "--csv", tmp_path / "out.csv"]
    result = run_tirerig(
        "estimate", tmp_path / "campaign", *options, "--scheduler", cluster.scheduler_address
    )
    assert result.returncode == 2
    assert "Recording slow" in result.stderr


def test_an_invalid_scheduler_address_is_refused():
    with pytest.raises(RefusedError, match="No Dask scheduler"), parallel.scheduler("bogus://127.0.0.1:1"):
        pass
