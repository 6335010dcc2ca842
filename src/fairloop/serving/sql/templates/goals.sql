{# `valued`, for `target` and `spread`. The arithmetic is that of `Multipliers` and `Shape`, term by term. #}
{% import "parts.sql" as parts with context %}
{% set held = multipliers.held_attributes(bounds) %}
{% set attribute_count = held|max + 1 %}

{# A listener's multiplier for one term. `place` is where it stands among the multipliers, from 1. #}
{% macro multiplier(term, place) -%}
({{ rule.multipliers|doubles }}[{{ place }}]
{%- if rule.tie_spreads %}
{% set modulus = multipliers.tie_modulus(term) %}
 - {{ rule.tie_spreads|doubles }}[{{ place }}] * (tie_hash % {{ modulus }} / {{ modulus }})
{%- endif %})
{%- endmacro %}

{% macro weight(mean) -%}
{{ rule.shape.gain|double }} * pow(coalesce(of_artist, 0) / {{ mean|double }} + {{ rule.shape.floor|double }}, {{ (-rule.shape.strength)|double }})
{%- endmacro %}

surfaced AS (
    SELECT *,
        {% if rule.tie_spreads %}
        {{ parts.hash(TIES) }} AS tie_hash,
        {% endif %}
        {% if bounds.by_surface %}
        CASE {{ parts.cell(SURFACE) }} {% for surface in bounds.surfaces %}WHEN {{ [surface]|keys }} THEN {{ loop.index0 }} {% endfor %}END
        {% else %}
        0
        {% endif %}
        AS surface_number
    FROM kept
),
{# For each goal: the bound that covers the list, or null; and whether the item is in its group, and is labelled. #}
bounded AS (
    SELECT *
        {%- for goal in goals %},
        {% set number, attribute = loop.index0, attribute_of(goal) %}
        CASE
            {% for column, values in goal.on.items() %}
            WHEN {{ parts.cell(column) }} NOT IN ({{ values|keys }}) THEN NULL
            {% endfor %}
            {# A surface's pooled segments come after its others. #}
            {% for bound in bounds.bounds %}
            {% if bound.goal == number %}
            WHEN surface_number = {{ bounds.surfaces.index(bound.surface) }}
                {%- if goal.each and bound.segment != OTHERS %} AND {{ parts.cell(goal.each) }} = {{ [bound.segment]|keys }}{% endif %} THEN {{ loop.index }}
            {% endif %}
            {% endfor %}
        END AS bound_{{ number }},
        {% if goal.local %}
        ({{ attribute.label }} = {{ parts.cell(goal.attribute) }})::INT AS inside_{{ number }},
        {% else %}
        {{ parts.is_in(attribute, goal.groups) }}::INT AS inside_{{ number }},
        {% endif %}
        {{ parts.is_labelled(attribute) }}::INT AS labelled_{{ number }}
        {%- endfor %}

    FROM surfaced
),
valued AS (
    SELECT *, true AS moves, {{ "score" if rule.by_score else "1 / log2(place + 1)" }}
        {% for goal in goals if rule.shape %}
        {% set number = loop.index0 %}
        + coalesce({{ rule.shape_sizes|doubles }}[bound_{{ number }}] * CASE WHEN labelled_{{ number }} = 0 THEN 0
            WHEN inside_{{ number }} = {{ goal.floor|int }} THEN {{ weight(rule.shape.means[number][0]) }} - {{ rule.shape.largest|double }}
            ELSE {{ rule.shape.others[number]|double }} * ({{ weight(rule.shape.means[number][1]) }}) END, 0)
        {% endfor %}
        + (0
            {% for goal in goals %}
            {% set number = loop.index0 %}
            {{ "+" if goal.floor else "-" }} coalesce({{ multiplier(number, "bound_%d" % number) }}
                * (inside_{{ number }} - {{ bounds.wanted|doubles }}[bound_{{ number }}] * labelled_{{ number }}), 0)
            {% endfor %}
            {% for attribute in range(attribute_count) %}
            {% set place = "%d + surface_number * %d" % (bounds.bounds|length + attribute + 1, attribute_count) %}
            - CASE WHEN coalesce({% for own in held %}{{ "bound_%d, " % loop.index0 if own == attribute }}{% endfor %}NULL) IS NULL THEN 0
                ELSE {{ multiplier(goals|length + attribute, place) }} * labelled_{{ held.index(attribute) }} END
            {% endfor %}
        ) AS value
    FROM bounded {{ parts.with_artists(rule.shape.exposure) if rule.shape }}
),

