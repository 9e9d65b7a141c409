"""Test pipelines on the official Python SDK: the fixture's `interop` and `kinds`, and two examples."""

import os
import time

from yt.yt.flow.library.python.companion import Pipeline
from yt.yt.flow.library.python.companion.computation import RowFunction
from yt.yt.flow.library.python.companion.resource import FlowResource

pipeline = Pipeline()


def build(ctx, stream, cells):
    builder = ctx.message_builder(stream)
    for name, value in cells.items():
        builder.set(name, value)
    return builder.finish()


class Tax(FlowResource):
    def load(self, context):
        self.rate = context.parameters["rate"] + sum(base.rate for base in context.dependencies.values())


@pipeline.computation("parser", source=True)
def parse(message, output, ctx):
    shop, product, when, amount = message.payload["line"].split()
    sale = {"shop": shop, "product": product, "time": int(when), "amount": int(amount)}
    output.add_message(build(ctx, "sales", sale), distribute=sale["amount"] != 0)


@pipeline.computation("pricer")
def price(message, output, ctx):
    sale = message.payload.to_dict()
    cost = sale["amount"] * (ctx.joined_external_state("/prices", message).get("price") or 1)
    sale["amount"] = cost + ctx.get_resource("tax").rate - ctx.dynamic_parameters["discount"]
    output.add_message(build(ctx, "priced", sale))


class Books(RowFunction):
    def on_message(self, message, output, ctx):
        ctx.state("tally", message).get_or_default({"sales": 0})["sales"] += 1
        kept = ctx.external_state("/revenue", message)
        kept.set(kept.to_builder().set("revenue", (kept.get("revenue") or 0) + message.payload["amount"]).finish())
        output.add_timer(message.payload["time"] // 100 * 100 + 100)

    def on_timer(self, timer, output, ctx):
        amount = ctx.external_state("/revenue", timer).get("revenue")
        output.add_message(
            build(ctx, "reports", {"shop": timer.key["shop"], "cause": str(timer.trigger_timestamp), "amount": amount})
        )

    def on_visit(self, visit, output, ctx):
        tally = ctx.state("tally", visit)
        output.add_message(build(ctx, "reports", {"shop": visit.key["shop"], "cause": "audit", "amount": tally.get()["sales"]}))
        tally.clear()


@pipeline.computation("echo")
def echo(message, output, ctx):
    # The SDK's builder would tag dates and composites as `any`, so the cells are copied whole.
    copy = ctx.message_builder("echoed").finish()
    copy.payload.row.values[:] = message.payload.row.values
    output.add_message(copy)


@pipeline.computation("teller", source=True)
def tell(message, output, ctx):
    output.add_message(build(ctx, "told", {"text": message.payload["text"] + os.environ["YT_FLOW_COMPANION_CONFIG"]}))


@pipeline.computation("mapper")
def count(message, output, ctx):
    ctx.state("word-state", message).get_or_default({"word": message.payload["word"], "count": 0})["count"] += 1


class Processor(RowFunction):
    def on_message(self, message, output, ctx):
        request, state = message.payload.to_dict(), ctx.state("request-state", message)
        if request["request_id"] % 3:
            state.set({**request, "failed_attempts": 1})
            output.add_timer(int(time.time()) + 5)
        else:
            state.clear()
            length = len(request.pop("request"))
            output.add_message(build(ctx, "response", {**request, "length": length}))


pipeline.add_resource("Tax", Tax)
pipeline.add("books", Books())
pipeline.add("processor", Processor())

if __name__ == "__main__":
    pipeline.run()
