"""Resource commands get the same answers from our companion and from the official one."""

import random

from programs import TWIN, companion, config_of
from worker import Companion, Job, binary, encode, guid, guid_text, pb, values


def init(server, name, incarnation, epoch=1, generation=0, rate=1, extra=0, dependencies=(), kind="Tax"):
    argument = {
        "spec": {"parameters": {"companion_resource_class": kind, "rate": rate}},
        "dynamic_spec": {"parameters": {"rate": extra}},
        "incarnation_id": guid_text(incarnation),
        "incarnation_generation": epoch,
        "configuration_generation": generation,
        "dependencies": list(dependencies),
    }
    return server.call(
        "ResourceExecute", request_id=guid(), resource_id=name, command=pb.RC_INIT, argument=binary(argument)
    ).status


def unload(server, name, incarnation):
    argument = binary({"incarnation_id": guid_text(incarnation)})
    return server.call("ResourceExecute", request_id=guid(), resource_id=name, command=pb.RC_UNLOAD, argument=argument).status


def test_random_command_sequences_get_the_official_statuses():
    rng, seen = random.Random(1), set()
    with companion() as ours, Companion(TWIN) as theirs:
        for number in range(150):
            name, incarnations, history = f"r{number}", [guid() for _ in range(3)], []
            for _ in range(8):
                epoch = rng.randrange(3)
                incarnation = incarnations[epoch] if rng.random() < 0.9 else guid()
                options = {"generation": rng.randrange(3), "rate": rng.choice([1, 1, 1, 2]), "extra": rng.choice([0, 0, 1])}
                unloads = bool(history) and rng.random() < 0.15
                history.append((unloads, epoch, incarnation["first"], options))
                answers = [
                    unload(server, name, incarnation) if unloads else init(server, name, incarnation, epoch + 1, **options)
                    for server in (ours, theirs)
                ]
                assert answers[0] == answers[1], history
                seen.add(answers[0])
        assert seen >= {pb.RES_OK, pb.RES_ERROR, pb.RES_STALE_RESOURCE_INCARNATION}
        for server in (ours, theirs):
            early, absent = guid(), {"resource_id": "absent", "incarnation_id": "1-2-3-4", "configuration_generation": 0}
            assert (unload(server, "early", early), init(server, "early", early)) == (
                pb.RES_OK,
                pb.RES_STALE_RESOURCE_INCARNATION,
            )
            assert init(server, "odd", guid(), kind="Toll") == pb.RES_RESOURCE_NOT_FOUND
            assert init(server, "needy", guid(), dependencies=[absent]) == pb.RES_RESOURCE_NOT_INITIALIZED


def test_a_job_sees_exactly_the_instance_that_it_refers_to():
    config, base, tax = config_of("fixture", "interop"), guid(), guid()
    needs = [{"resource_id": "b", "incarnation_id": guid_text(base), "configuration_generation": 0, "alias": "base"}]
    join_key = config["spec"]["computations"]["pricer"]["external_state_joiners"]["/prices"]["join_on"]["key_schema_override"]
    table = [{"name": "price", "type": "int64"}]
    row = {"key": encode(join_key, {"product": "tea"}), "reset": False, "state": encode(table, {"price": 100})}

    def amounts(generation):
        reference = {"resource_id": "t", "incarnation_id": tax, "configuration_generation": generation, "alias": "tax"}
        pricer = Job(config, "pricer", [reference])
        sales = [pricer.message("sales", {"shop": "a", "product": product, "time": 5, "amount": 2}) for product in ["tea", "pie"]]
        reply = pricer.run(
            server, messages=sales, joined_external_states=[{"name": "/prices", "schema": binary(table), "stateItems": [row]}]
        )
        return reply.status or [values(group.messages[0].payload)[3] for group in reply.data.output]

    with companion() as server:
        assert amounts(0) == pb.RS_RESOURCE_NOT_INITIALIZED
        assert (init(server, "b", base, rate=10), init(server, "t", tax, dependencies=needs)) == (pb.RES_OK, pb.RES_OK)
        assert amounts(0) == [211, 13]
        assert init(server, "t", tax, generation=1, extra=4, dependencies=needs) == pb.RES_OK
        assert (amounts(0), amounts(1)) == (pb.RS_RESOURCE_NOT_INITIALIZED, [205, 7])
        assert unload(server, "b", base) == pb.RES_OK and "unloaded" not in server.log(), "its dependent still holds it"
        assert init(server, "t", tax, generation=2, extra=-1, dependencies=needs) == pb.RES_ERROR
        assert amounts(2) == pb.RS_RESOURCE_NOT_INITIALIZED and server.log().count("tax unloaded") == 2
