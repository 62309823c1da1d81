"""Study an HTTP endpoint from outside. The `config` placeholders are its knobs.

A chat server stands in for your own service: set OPENAI_BASE_URL and OPENAI_API_KEY.
"""

import cafe_adapters as ca

system = ca.from_http(
    "{{ env.OPENAI_BASE_URL }}/chat/completions",
    headers={"Authorization": "Bearer {{ env.OPENAI_API_KEY }}"},
    json={
        "model": "{{ config.model }}",
        "messages": [{"role": "user", "content": "{{ item.text }} {{ config.advice }}"}],
    },
    output="choices[0].message.content",
    usage={"input_tokens": "usage.prompt_tokens", "output_tokens": "usage.completion_tokens"},
)

study = ca.Study(
    name="http-endpoint",
    system=system,
    factors={
        "model": ["gpt-4o-mini", "gpt-4o"],
        "advice": ["Give only the number.", "Work it out step by step."],
    },
    dataset=[
        {"text": f"What is {a} times {b}?", "reference": str(a * b)}
        for a, b in [(17, 23), (29, 31), (14, 53), (19, 47), (13, 67), (11, 79)]
    ],
    judge=ca.metrics.contains,
)

if __name__ == "__main__":
    print(study.run().report())
