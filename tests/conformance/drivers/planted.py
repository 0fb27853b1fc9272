"""A sound driver on asyncio and h11, with a switch for each fault that a driver might have."""

import asyncio
import inspect
from collections import defaultdict, deque
from functools import partial
from urllib.parse import urlsplit

import h11

LEAKED = []  # sockets, for the test to close


class Planted:
    def __init__(self, fault, trial):
        self.fault, self.trial, self.supervisor = fault, trial, trial.supervisor
        self.queue, self.timers, self.tasks, self.unanswered = deque(), {}, [], deque()
        self.locks = defaultdict(asyncio.Lock)
        self.reader = self.first_request = None

    async def run(self):
        self.loop, self.changed = asyncio.get_running_loop(), asyncio.Event()
        self.over = self.loop.create_future()
        self.trial.cancel = partial(self.loop.call_soon_threadsafe, self.give_up)
        if self.fault == "sends before it is asked":
            self.spawn(self.send_unasked())
        self.obey(self.supervisor.start())
        await self.over
        if self.supervisor.error and self.fault != "hides failures":
            raise self.supervisor.error.exception()

    async def send_unasked(self):
        url = urlsplit(self.trial.base_urls[0])
        _, writer = await asyncio.open_connection(url.hostname, url.port)
        writer.write(b"POST / HTTP/1.1\r\ncontent-length: 0\r\n\r\n")
        writer.close()

    def give_up(self):
        if self.fault == "leaves without abort":
            self.over.set_result(None)
        elif self.fault == "drops the outputs of abort":
            self.supervisor.abort()
            self.over.set_result(None)
        else:
            self.obey(self.supervisor.abort())

    def obey(self, outputs):
        self.queue += outputs
        while self.queue:
            self.handle(self.queue.popleft())
        self.changed.set()
        if self.supervisor.finished and not self.over.done():
            self.over.set_result(None)

    def handle(self, output):
        fault = self.fault
        match output.type:
            case "send_request":
                self.first_request = self.first_request or output
                prepared = (self.first_request if fault == "resends the first" else output).prepared
                url = self.trial.base_urls[0 if fault == "has one upstream" else output.upstream]
                self.reader = self.spawn(self.exchange(urlsplit(url), prepared))
            case "close_source":
                self.reader.cancel()
                self.reader = None
            case "set_timer" if fault != "has no timers":
                seconds = 0 if fault == "does not wait" else output.seconds
                fire = partial(self.fire, output.name)
                self.timers[output.name] = self.loop.call_later(seconds, fire), seconds, fire
            case "cancel_timer" if output.name in self.timers and fault != "cancels no timer":
                self.timers.pop(output.name)[0].cancel()
            case "run_check" if fault == "jumps the queue":
                verdict = self.supervisor.verdict(output, self.supervisor.run_check(output))
                self.queue.extendleft(reversed(verdict))
            case "run_check":
                self.unanswered.append(output)
                self.spawn(self.check(output))
            case "span_end" if fault == "ends spans twice":
                self.tell(output)
                self.tell(output)
            case "start" if fault == "loses the start":
                pass
            case "delta" if fault == "loses text":
                pass
            case _:
                self.tell(output)

    def tell(self, output):
        try:
            self.trial.on_output(output)
        except Exception:
            if self.fault == "leaves without abort":
                self.over.set_result(None)
            else:
                self.queue += self.supervisor.abort()

    def spawn(self, work):
        self.tasks.append(asyncio.create_task(work))
        return self.tasks[-1]

    def fire(self, name):
        self.obey(self.supervisor.timer_fired(name))

    async def check(self, check):
        fault, supervisor = self.fault, self.supervisor
        run = partial(supervisor.run_check, check)
        try:
            if fault == "gives verdicts from a worker":
                outputs = await asyncio.to_thread(lambda: supervisor.verdict(check, run()))
                self.obey(outputs)
                return
            if check.threaded or fault == "shares a requirement":
                result = await asyncio.to_thread(run)
            else:
                async with self.locks[check.requirement]:
                    result = await asyncio.to_thread(run)
            if inspect.isawaitable(result) and fault != "awaits nothing":
                result = await result
        except Exception as error:
            result = True if fault == "passes a check that raised" else error
        if fault == "pairs verdicts by order":
            check = self.unanswered.popleft()
        if fault == "gives up on a late verdict" and not supervisor.awaits(check):
            self.give_up()
        self.obey(supervisor.verdict(check, True if fault == "passes everything" else result))
        if inspect.iscoroutine(result):
            result.close()

    async def exchange(self, url, prepared):
        reader, writer = await asyncio.open_connection(url.hostname, url.port)
        try:
            await self.converse(reader, writer, url, prepared)
        except (OSError, h11.RemoteProtocolError) as error:
            is_end = self.fault == "takes a drop for the end"
            self.obey(self.supervisor.receive_eof() if is_end else self.supervisor.abort(error))
        finally:
            if self.fault == "closes nothing":
                LEAKED.append(writer.get_extra_info("socket").dup())
            writer.close()

    async def converse(self, reader, writer, url, prepared):
        fault, supervisor, http = self.fault, self.supervisor, h11.Connection(h11.CLIENT)
        headers = {} if fault == "sends no headers" else dict(prepared.headers)
        headers |= {"host": url.netloc, "content-length": str(len(prepared.body))}
        if fault == "does not decompress":
            headers["accept-encoding"] = "gzip"
        head = h11.Request(
            method="POST", target=url.path + prepared.path, headers=[*headers.items()]
        )
        writer.write(http.send(head) + http.send(h11.Data(prepared.body)))
        body = b""
        while self.reader is asyncio.current_task() or fault == "reports after a close":
            if not supervisor.wants_data and fault not in ("never pauses", "reports after a close"):
                self.changed.clear()
                await self.changed.wait()
                continue
            match event := http.next_event():
                case h11.Response() if event.status_code >= 500 and fault == "retries by itself":
                    return await self.exchange(url, prepared)
                case h11.Response():
                    headers = () if fault == "drops the headers" else event.headers
                    self.obey(supervisor.receive_head(event.status_code, headers))
                case h11.Data() if fault == "buffers the body":
                    body += event.data
                case h11.Data():
                    self.put_timers_off()
                    self.obey(supervisor.receive(self.spoilt(bytes(event.data))))
                case h11.EndOfMessage():
                    if body:
                        self.obey(supervisor.receive(body))
                    if fault != "reports no end" and supervisor.wants_data:
                        self.obey(supervisor.receive_eof())
                    return None
                case _:
                    http.receive_data(await reader.read(1 << 16))
        return None

    def spoilt(self, data):
        return data.decode(errors="replace").encode() if self.fault == "decodes each read" else data

    def put_timers_off(self):
        if self.fault == "times only silence":
            for name, (timer, seconds, fire) in self.timers.items():
                timer.cancel()
                self.timers[name] = self.loop.call_later(seconds, fire), seconds, fire


def drive(trial, fault=None):
    # Not asyncio.run, which would wait for a check's thread that is itself waiting for the end.
    loop = asyncio.new_event_loop()
    driver = Planted(fault, trial)
    try:
        loop.run_until_complete(driver.run())
    finally:
        for task in driver.tasks:
            task.cancel()
        loop.run_until_complete(asyncio.wait([*driver.tasks, loop.create_task(asyncio.sleep(0))]))
        loop.close()
