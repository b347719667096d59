"""The Helm chart, rendered, and its pods' containers as processes."""

from pathlib import Path

import yaml

from tests.support.waiting import lacking
from tools import programs

EVERYTHING = yaml.safe_load((Path(__file__).parents[1] / "deploy/everything.yaml").read_text())


def needs(program):
    return programs.find(program) or lacking(f"{program} is not installed; .ci/tools installs it")


def render(values, **names):
    needs("helm")
    return programs.render(values, **names)


def one(objects, kind):
    """The first of its kind by name, which puts the replicas' before the gateway's."""
    return min((each for each in objects if each["kind"] == kind), key=lambda each: each["metadata"]["name"])


def of_gateway(objects):
    return [each for each in objects if each["metadata"]["name"].endswith("-gateway")]


def staged(objects, pod, root, secrets=None):
    """Lays the pod's files out under `root`, as a kubelet would. Returns its arguments and its environment."""
    (container,) = pod["containers"]
    maps = {each["metadata"]["name"]: each["data"] for each in objects if each["kind"] == "ConfigMap"}
    volumes = {volume["name"]: volume for volume in pod["volumes"]}
    for mount in container["volumeMounts"]:
        volume, folder = volumes[mount["name"]], Path(f"{root}{mount['mountPath']}")
        files = dict(maps.get(volume.get("configMap", {}).get("name"), {}))
        for source in volume.get("projected", {}).get("sources", []):
            files |= {
                item["path"]: secrets[source["secret"]["name"]][item["key"]] for item in source["secret"]["items"]
            }
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            (folder / name).write_text(text)
    variables = {each["name"]: each["value"] for each in container["env"]}
    return container["args"], {
        name: f"{root}{value}" if value[0] == "/" else value for name, value in variables.items()
    }
