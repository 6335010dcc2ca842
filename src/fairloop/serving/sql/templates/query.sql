{# The whole query. Each included part ends in a table that the next goes on from. #}
{% import "parts.sql" as parts with context %}
WITH
{% include "lists.sql" %}
{% include "labels.sql" %}
{% include "problems.sql" %}
kept AS (
    SELECT *, row_number() OVER (PARTITION BY list ORDER BY rank) AS place
    FROM (
        SELECT * FROM given JOIN known USING (id)
        {% if policy.max_per_artist and policy.mapped %}
        QUALIFY artist IS NULL OR row_number() OVER (PARTITION BY list, artist ORDER BY rank) <= {{ policy.max_per_artist }}
        {% endif %}
    )
),
{% include "goals.sql" if rule.kind == "goals" else "places.sql" %}
{# `valued` says which items move, and their values. They are sorted within the places that they hold. #}
placed AS (
    SELECT *,
        row_number() OVER (PARTITION BY list, moves ORDER BY place) AS slot,
        row_number() OVER (PARTITION BY list, moves ORDER BY CASE WHEN moves THEN value END DESC, place) AS new_slot
    FROM valued
)
SELECT moved."user", moved.item, target.place AS rank
    {%- for column in policy.list_id %}, moved.given_{{ loop.index }} AS {{ column|name }}{% endfor %}

FROM placed AS moved
JOIN placed AS target ON target.list = moved.list AND target.moves = moved.moves AND target.slot = moved.new_slot
WHERE (SELECT CASE WHEN count(*) > 0 THEN error('fairloop: ' || min(problem)) ELSE true END FROM problems)
