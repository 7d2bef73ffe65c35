"""The package as users get it: packed, installed elsewhere, and bundled."""

import re
import shutil

import pytest

from tests.node.programs import PACKAGE, environment, run
from tests.support.collector import Collector

MODULES = PACKAGE / "node_modules"
SEND = """
new SQS({ endpoint: process.env.SQS_URL })
  .sendMessage({ QueueUrl: process.env.QUEUE, MessageBody: "x" })
  .then(({ MessageId }) => console.log(MessageId));
"""
IMPORT = 'import { SQS } from "@aws-sdk/client-sqs";'
REQUIRE = 'const { SQS } = require("@aws-sdk/client-sqs");'


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    (folder / "package.json").write_text("{}")
    npm = ["npm", "--silent", "--offline", "--no-audit", "--cache", tmp_path_factory.mktemp("cache")]
    tarball = run([*npm, "pack", PACKAGE], cwd=folder).strip()
    run([*npm, "install", f"./{tarball}"], cwd=folder)
    assert [path.name for path in (folder / "node_modules").glob("[!.]*")] == ["trailbeam"]
    for scope in ("@aws-sdk", "@types"):
        (folder / "node_modules" / scope).symlink_to(MODULES / scope)
    return folder


@pytest.fixture
def records_its_send(api, moto_url, new_queue, timeline):
    def check(program, *flags):
        env = environment(moto_url, TRAILBEAM_ENDPOINT=api.url, QUEUE=new_queue())
        message_id = run(["node", *flags, program], cwd=program.parent, env=env).strip()
        return [event["type"] for event in timeline(message_id)["events"]] == ["sent"]

    return check


def bundle(source, output, *flags):
    esbuild = [MODULES / ".bin/esbuild", "--bundle", "--platform=node", "--log-level=warning"]
    run([*esbuild, source, f"--outfile={output}", *flags])
    return output


@pytest.mark.parametrize(
    ("name", "head", "flags"),
    [
        ("app.mjs", IMPORT + 'import { instrument } from "trailbeam"; instrument();', []),
        ("app.cjs", REQUIRE + 'require("trailbeam").instrument();', []),
        ("unchanged.mjs", IMPORT, ["--require", "trailbeam/register"]),
    ],
    ids=["import", "require", "no code change"],
)
def test_the_installed_package_records(project, records_its_send, name, head, flags):
    (project / name).write_text(head + SEND)
    assert records_its_send(project / name, *flags)


def test_a_minified_bundle_records_with_no_node_modules(project, records_its_send, tmp_path):
    (project / "whole.mjs").write_text(
        IMPORT + 'import { instrument } from "trailbeam"; instrument();' + SEND
    )
    assert records_its_send(bundle(project / "whole.mjs", tmp_path / "app.cjs", "--minify", "--keep-names"))


def test_a_further_copy_of_the_aws_sdk_records_once_it_is_named(project, records_its_send):
    (project / "part.mjs").write_text(
        IMPORT + 'import { instrument } from "trailbeam"; instrument({ clients: SQS });' + SEND
    )
    assert records_its_send(
        bundle(project / "part.mjs", project / "part.cjs", "--minify", "--external:trailbeam")
    )


def test_a_bundle_records_publishes_and_loads_no_client_that_the_program_lacks(project, moto_url, tmp_path):
    (project / "publisher.mjs").write_text("""
        import { SNS } from "@aws-sdk/client-sns";
        import { instrument } from "trailbeam";
        instrument();
        const sns = new SNS({ endpoint: process.env.SQS_URL });
        sns.createTopic({ Name: "bundled" })
          .then(({ TopicArn }) => sns.publish({ TopicArn, Message: "x" }))
          .then(({ MessageId }) => console.log(MessageId));
    """)
    program = bundle(project / "publisher.mjs", tmp_path / "app.cjs", "--minify")
    with Collector() as collector:
        message_id = run(
            ["node", program], env=environment(moto_url, TRAILBEAM_ENDPOINT=collector.url)
        ).strip()

    assert [span["messaging.message.id"] for span in collector.spans("publish")] == [message_id]
    assert "PutRule" not in program.read_text()


def test_the_types_serve_both_module_systems(project):
    shutil.copy(PACKAGE / "test/types/usage.mts", project)
    (project / "usage.cts").write_text(
        'import trailbeam = require("trailbeam"); const delivered: Promise<boolean> = trailbeam.flush();'
    )
    flags = ["--strict", "--noEmit", "--skipLibCheck", "--module", "node16", "--types", "node"]
    assert run([MODULES / ".bin/tsc", *flags, "usage.mts", "usage.cts"], cwd=project) == ""


def test_every_setting_is_documented():
    options = re.search(r"interface Options \{(.*?)\n\}", (PACKAGE / "src/index.d.ts").read_text(), re.S)[1]
    documented = re.findall(r"^\| `(\w+)` \|", (PACKAGE.parents[1] / "docs/node.md").read_text(), re.M)
    assert documented == re.findall(r"^  (\w+)\?:", options, re.M)
