{# Ends in `given`: the rows with their list's number, and its value of each column that the goals name. #}
{% import "parts.sql" as parts with context %}
{% set surface = [policy.surface] if policy.surface else [] %}
recs_read AS (
    SELECT "user", item, rank, coalesce(score::DOUBLE, model_score::DOUBLE) AS score,
        {% for column in policy.list_id %}
        {{ column|name }} AS given_{{ loop.index }},
        {% endfor %}
        {% for column in columns %}
        {{ parts.folded(parts.first_of((surface if column == SURFACE else []) + [column])) }} AS of_list_{{ loop.index }},
        {% endfor %}
        dense_rank() OVER (ORDER BY "user"{% for column in policy.list_id %}, {{ column|name }}{% endfor %}) AS list,
        {{ parts.whole_id('"user"') }} AS listener,
        {{ parts.whole_id("item") }} AS id
    FROM {{ parts.padded(tables.recs, ["score", "model_score"] + policy.list_id|list + columns) }}
),
{% set with_listeners = tables.listeners and columns %}
{% if with_listeners %}
{% set ids = ["user", "user_id", "listener", "listener_id", "id"] %}
listeners_read AS (
    SELECT {{ parts.whole_id(parts.first_of(ids)) }} AS listener
        {%- for column in columns %},
        max({{ parts.folded(parts.first_of([column])) }}) AS of_listener_{{ loop.index }}
        {%- endfor %}

    FROM {{ parts.padded(tables.listeners, ids + columns) }} GROUP BY ALL
),
{% endif %}
given AS (
    SELECT *
        {%- for column in columns %}
        {% set value = ("coalesce(of_list_%d, of_listener_%d)" % (loop.index, loop.index)) if with_listeners else "of_list_%d" % loop.index %},
        coalesce(nullif({{ parts.joined(value, column) }}, ''), {{ UNKNOWN|text }}) AS {{ parts.cell(column) }}
        {%- endfor %}

    FROM recs_read{{ " LEFT JOIN listeners_read USING (listener)" if with_listeners }}
),

