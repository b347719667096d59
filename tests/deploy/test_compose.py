import re

import yaml

from linucb.gateway.access import Access
from linucb.settings.loading import load_settings
from tests.support.chart import needs
from tools.programs import CHART, run

FOLDER = CHART.parent / "compose"
SERVICES = yaml.safe_load((FOLDER / "compose.yaml").read_text())["services"]


def test_every_mounted_file_exists_and_every_port_stays_on_loopback():
    for service in SERVICES.values():
        assert all((FOLDER / volume.partition(":")[0]).is_file() for volume in service.get("volumes", []))
        assert all(port.startswith("127.0.0.1:") for port in service.get("ports", []))


def test_the_settings_load_and_name_a_listener_of_the_broker():
    address = load_settings(FOLDER / "linucb.toml").kafka["bootstrap.servers"].get_secret_value()
    assert f"://{address}" in SERVICES["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]


def test_the_gateway_accepts_its_settings_and_listens_on_the_published_port(monkeypatch):
    for name, value in SERVICES["gateway"]["environment"].items():
        monkeypatch.setenv(name, re.sub(r"\$\{\w+:-(.*)\}", r"\1", value))
    gateway = load_settings(FOLDER / "linucb.toml").gateway
    Access(gateway).check("caller", {b"authorization": b"Bearer trial"})
    assert (gateway.host, SERVICES["gateway"]["ports"]) == ("0.0.0.0", [f"127.0.0.1:8000:{gateway.port}"])


def test_promtool_passes_the_configuration_as_it_is_mounted(tmp_path):
    needs("promtool")
    for volume in SERVICES["prometheus"]["volumes"]:
        source, target, _ = volume.split(":")
        (tmp_path / target.rpartition("/")[2]).write_text((FOLDER / source).read_text())
    assert "2 rule files found" in run("promtool", "check", "config", tmp_path / "prometheus.yml")
