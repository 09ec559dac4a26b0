"""An in-process stand-in for Quandela's cloud, behind Perceval's real remote client."""

import json

import perceval as pcvl
from perceval.algorithm import Sampler
from perceval.serialization import deserialize, serialize
from requests import HTTPError

TOKEN = "a-secret-token"


class Cloud:
    """A threshold-detector platform. `script` says what befalls each job as it is sent."""

    name, url, proxies = "sim:stand-in", "", None

    def __init__(self, script=(), edit=None):
        self.headers = {"Authorization": f"Bearer {TOKEN}"}
        self.script, self.edit, self.jobs, self.cancelled, self.shots = (
            list(script),
            edit,
            {},
            [],
            0,
        )

    def processor(self):
        return pcvl.RemoteProcessor(rpc_handler=self)

    def fetch_platform_details(self):
        limits = {"max_mode_count": 12, "max_photon_count": 4}
        specs = {
            "available_commands": ["sample_count"],
            "constraints": limits,
            "detector": "threshold",
        }
        return {"status": "available", "type": "simulator", "specs": specs}

    def create_job(self, data):
        fate = self.script.pop(0) if self.script else ["completed"]
        if isinstance(fate, int):
            raise HTTPError(f"Url: x answered with status code {fate} [bad header {TOKEN}]")
        payload = deserialize(json.loads(json.dumps(serialize(data["payload"]))), strict=False)
        self.shots += sum(row["max_shots"] for row in payload["iterator"])
        self.jobs[job := f"job-{len(self.jobs)}"] = payload, list(fate)
        return job

    def get_job_status(self, job):
        states = self.jobs[job][1]
        state = states.pop(0) if len(states) > 1 else states[0]
        if isinstance(state, BaseException):
            raise state
        times = {"creation_datetime": 0, "start_time": 0, "duration": 0}
        return {
            "status": state,
            "progress": 0,
            "progress_message": "",
            "status_message": "laser off",
            **times,
        }

    def cancel_job(self, job):
        self.cancelled.append(job)

    def get_job_results(self, job):
        payload = self.jobs[job][0]
        processor = pcvl.Processor("SLOS", payload["experiment"].copy())
        for mode in range(processor.circuit_size):
            processor.add(mode, pcvl.Detector.threshold())
        rows = []
        for row in payload["iterator"]:
            for name, value in row["circuit_params"].items():
                processor.get_circuit_parameters()[name].set_value(value)
            found = Sampler(processor).probs()
            noise = processor.noise or pcvl.NoiseModel()
            clicks = 1 - (1 - noise.transmittance * noise.brightness) ** processor.input_state.n
            samples = min(
                row["max_samples"], round(row["max_shots"] * found["global_perf"] / clicks)
            )
            counts = pcvl.utils.conversion.probs_to_sample_count(
                found["results"], max_samples=samples
            )
            rows.append({"results": counts, "global_perf": found["global_perf"], "iteration": row})
        return {
            "results": json.dumps(
                serialize({"results_list": self.edit(rows) if self.edit else rows})
            )
        }
