import signal

import pytest

from tests.sdk.fixtures import start_program
from tests.support.collector import http_answer


@pytest.fixture
def start(tmp_path, moto_url, queue_url, collector):
    return lambda source, **options: start_program(tmp_path, source, moto_url, queue_url, **options)


@pytest.fixture
def run(start):
    def run(source, **options):
        with start(source, **options) as program:
            try:
                output, errors = program.communicate(timeout=90)
            finally:
                program.kill()
        assert program.returncode == 0, errors
        assert "internal fault" not in errors
        return output.split(), errors

    return run


def sent(collector):
    return sorted(span["messaging.message.id"] for span in collector.spans("send"))


def test_records_are_delivered_at_exit_even_from_the_programs_own_exit_hooks(run, collector):
    hook = "import atexit; atexit.register(lambda: print(send()))"
    ids, errors = run(f"{hook}; trailbeam.instrument(); print(send())", first=hook)

    assert (sent(collector), errors) == (sorted(ids), "")
    assert len(ids) == 3


def test_a_hanging_server_does_not_hold_up_the_exit_and_the_loss_is_logged(run, collector):
    collector.hang()
    _, errors = run("trailbeam.instrument(); send()")

    assert "stopped with 1 records" in errors
    assert len(collector.exports()) == 1


def test_multiprocessing_children_deliver_their_own_records_once(run, collector):
    ids, _ = run("""
        import multiprocessing
        trailbeam.instrument()
        def work():
            print(send(), flush=True)
        if __name__ == "__main__":
            work()
            for method in ("fork", "spawn", "forkserver"):
                child = multiprocessing.get_context(method).Process(target=work)
                child.start()
                child.join()
    """)
    spans = collector.spans()
    assert sent(collector) == sorted(ids)
    assert len({span["trailbeam.order.scope"] for span in spans}) == 4
    assert len({span["messaging.client.id"] for span in spans}) == 4
    assert {span["trailbeam.order.issued"] for span in spans} == {1}


def test_a_childs_thread_that_outlives_its_target_is_still_recorded(run, collector):
    ids, _ = run("""
        import multiprocessing
        trailbeam.instrument()
        def later():
            threading.main_thread().join()
            print(send(), flush=True)
        def work():
            print(send(), flush=True)
            threading.Thread(target=later).start()
        child = multiprocessing.get_context("fork").Process(target=work)
        child.start()
        child.join()
    """)
    assert sent(collector) == sorted(ids)
    assert len(ids) == 2


def test_a_child_records_although_another_thread_held_every_lock_at_the_fork(run, collector):
    ids, _ = run("""
        from trailbeam import _instrument
        trailbeam.instrument()
        print(send(), flush=True)
        holding, forked = threading.Event(), threading.Event()
        def hold():
            recorder, buffer = _instrument._latest, _instrument._latest.exporter.buffer
            with _instrument._switching, _instrument._process.lock, recorder._starting, buffer.lock:
                holding.set()
                forked.wait()
        threading.Thread(target=hold).start()
        holding.wait()
        if os.fork() == 0:
            trailbeam.instrument()
            print(send(), flush=True)
            os._exit(0 if trailbeam.flush(60) else 1)
        forked.set()
        assert os.wait()[1] == 0
    """)
    assert sent(collector) == sorted(ids)
    assert len(ids) == 2


def test_a_parent_and_its_child_each_deliver_their_own_publishes_once(run, collector):
    ids, _ = run("""
        trailbeam.instrument()
        sns = boto3.client("sns", endpoint_url=sys.argv[1])
        topic = sns.create_topic(Name="forks")["TopicArn"]
        print(sns.publish(TopicArn=topic, Message="parent")["MessageId"], flush=True)
        if os.fork() == 0:
            print(sns.publish(TopicArn=topic, Message="child")["MessageId"])
            sys.exit()
        assert os.wait()[1] == 0
    """)
    spans = collector.spans("publish")
    assert sorted(span["messaging.message.id"] for span in spans) == sorted(ids)
    assert len({span["trailbeam.order.scope"] for span in spans}) == 2


def test_a_call_that_spans_a_fork_has_no_issued_tick_in_the_child(run, collector):
    run("""
        trailbeam.instrument()
        sqs.meta.events.register("after-call.sqs", lambda **_: os.fork() and os.wait() and None)
        send()
    """)
    ticks = [(span["trailbeam.order.issued"], span["trailbeam.order.returned"]) for span in collector.spans()]
    assert ticks == [(None, 1), (1, 2)]


def test_greenlets_record_and_a_forked_copy_of_the_exporter_stays_quiet(run, collector):
    ids, _ = run(
        """
        import gevent
        trailbeam.instrument()
        def work(number):
            with trailbeam.handling({"MessageId": f"m{number}", "ReceiptHandle": "h"}, queue="orders"):
                gevent.sleep(0.01)
                print(f"m{number}:{send()}", flush=True)
        gevent.joinall([gevent.spawn(work, number) for number in range(10)], raise_error=True)
        if os.fork() == 0:
            gevent.sleep(0.4)
            sys.exit()
        os.waitpid(-1, 0)
        """,
        first="from gevent import monkey; monkey.patch_all()",
    )
    pairs = [
        f"{span['trailbeam.parent_message_id']}:{span['messaging.message.id']}"
        for span in collector.spans("send")
    ]
    assert sorted(pairs) == sorted(ids)
    assert len(collector.spans("outcome")) == 10


def test_a_signal_handler_may_call_sqs_and_flush(run, collector):
    ids, _ = run("""
        import signal
        from trailbeam import _instrument
        trailbeam.instrument()
        signal.signal(signal.SIGUSR1, lambda *_: print(send()))
        with _instrument._process.lock:
            signal.raise_signal(signal.SIGUSR1)
        signal.signal(signal.SIGUSR1, lambda *_: os._exit(0 if trailbeam.flush(60) else 1))
        sys.stdout.flush()
        signal.raise_signal(signal.SIGUSR1)
    """)
    assert sent(collector) == ids != []


def test_a_worker_killed_in_mid_task_leaves_a_handling_span_with_its_tags(start, collector):
    source = """
        trailbeam.instrument()
        send()
        with trailbeam.handling(sqs.receive_message(QueueUrl=sys.argv[2])["Messages"][0]):
            trailbeam.flush(60)
            trailbeam.tag(order_id="o-1")
            time.sleep(120)
    """
    with start(source) as worker:
        try:
            _, tagged = collector.wait_for("handling", 2)
        finally:
            worker.send_signal(signal.SIGKILL)

    assert tagged["trailbeam.handle_hash"] == collector.spans("receive")[0]["trailbeam.handle_hash"]
    assert tagged["trailbeam.tag.order_id"] == "o-1"
    assert collector.spans("outcome") == []


def test_time_limits_are_never_swallowed_and_their_handler_may_call_sqs(run, collector):
    ids, _ = run("""
        import signal
        trailbeam.instrument(capture=True)
        rang = []
        def ring(number, frame):
            rang.append(True)
            if turn % 10 == 0:
                print(send())
            raise InterruptedError
        @trailbeam.step
        def work(order):
            trailbeam.tag(order_id="o-1")
        signal.signal(signal.SIGALRM, ring)
        print(send())
        work({})
        for turn in range(100):
            rang.clear()
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.0002 + turn * 0.000013)
                while not rang:
                    with trailbeam.handling({"MessageId": "m", "ReceiptHandle": "h"}, queue="orders"):
                        work({"items": [1, 2, 3]})
            except InterruptedError:
                continue
            sys.exit("swallowed")
        trailbeam.flush(60)
    """)
    assert sent(collector) == sorted(ids)


def test_the_workers_of_a_pool_deliver_before_it_ends_them(run, collector):
    ids, _ = run("""
        import multiprocessing, signal
        trailbeam.instrument()
        def work(_):
            assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
            return send()
        if __name__ == "__main__":
            with multiprocessing.get_context("fork").Pool(3) as pool:
                print(*pool.map(work, range(6)), pool.apply(work, [0]), flush=True)
            with multiprocessing.get_context("fork").Pool(2, maxtasksperchild=1) as pool:
                print(*pool.imap(work, range(3)), flush=True)
            never_closed = multiprocessing.get_context("spawn").Pool(1)
            print(never_closed.apply(work, [0]))
    """)
    assert sent(collector) == sorted(ids)
    assert len(ids) == 11


def test_a_child_that_exits_through_its_parents_block_records_no_outcome(run, collector):
    run("""
        trailbeam.instrument()
        with trailbeam.handling({"MessageId": "m", "ReceiptHandle": "h"}, queue="orders"):
            if os.fork() == 0:
                sys.exit()
            os.wait()
    """)
    assert [span["trailbeam.outcome"] for span in collector.spans("outcome")] == ["success"]


def test_under_gevent_the_exporter_survives_a_signal_handler_that_raises_in_it(run, collector):
    collector.answer = http_answer(400)
    run(
        """
        import logging, signal
        signal.signal(signal.SIGUSR1, lambda *_: 1 / 0)
        logging.getLogger("trailbeam").addFilter(lambda _: signal.raise_signal(signal.SIGUSR1))
        trailbeam.instrument()
        send()
        trailbeam.flush(20)
        """,
        first="from gevent import monkey; monkey.patch_all()",
    )
    assert len(collector.exports()) > 1
