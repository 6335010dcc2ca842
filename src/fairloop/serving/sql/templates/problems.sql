{# A row for whatever `rerank` would refuse, or would treat in a way that the query cannot. Any one stops the query. #}
{% import "parts.sql" as parts with context %}
{% macro of_a_list(problem) -%}
SELECT 'A list of user ' || coalesce(min(listener), 'NULL') || ' ' || {{ problem|text }}
{%- endmacro %}
problems(problem) AS (
    {{ of_a_list("has a blank or repeated item, or is several lists.") }}
        FROM given GROUP BY list HAVING count(DISTINCT nullif(id, '')) < count(*) OR count(listener) = 0
    UNION ALL {{ of_a_list("has ranks that repeat or have gaps. Number them from 1.") }}
        FROM given GROUP BY list HAVING count(DISTINCT rank) < count(*) OR max(rank) - min(rank) + 1 <> count(*)
            OR min(rank) > (SELECT least(min(rank), 1) FROM given)
    UNION ALL {{ of_a_list("has a masked item. Leave such rows out.") }}
        FROM given GROUP BY list HAVING min(score) <= {{ block.MASKED_SCORE|double }}
    {% if scored %}
    UNION ALL {{ of_a_list("has a blank score or a pinned item. Use `fairloop rerank` or Policy for such lists.") }}
        FROM (SELECT *, score > lag(score) OVER (PARTITION BY list ORDER BY rank) AS rises FROM given) GROUP BY list
        HAVING bool_or(rises) OR (count(*) FILTER (isfinite(score)) < count(*){{ " AND count(score) > 0" if not rule.by_score }})
    {% endif %}
    {% for column in columns %}
    UNION ALL {{ of_a_list("has rows that differ in %s." % column) }}
        FROM given GROUP BY list HAVING count(DISTINCT {{ parts.cell(column) }}) > 1
    UNION ALL SELECT {{ ("No list has a %s. Give that column in the lists, or in sql(listeners=...)." % column)|text }}
        FROM given HAVING bool_and({{ parts.cell(column) }} = {{ UNKNOWN|text }})
    {% set named = bounds.values_named(column) %}
    {% if named %}
    UNION ALL SELECT {{ ("The column %s was read as true and false, which the policy does not know. Read it as text." % column)|text }}
        FROM given HAVING bool_or({{ parts.cell(column) }} IN ('true', 'false'))
            AND bool_and({{ parts.cell(column) }} IN ('true', 'false', {{ UNKNOWN|text }}))
            AND NOT list_has_any([{{ named|keys }}], ['true', 'false'])
    {% endif %}
    {% endfor %}
    UNION ALL SELECT 'The item ' || id || ' is padding. Leave such rows out.'
        FROM known WHERE NOT matched AND id IN ({{ block.PADDING_IDS|texts }})
    UNION ALL SELECT 'The track ' || id || ' has several artists in the map. Keep the one whose label it takes.'
        FROM listed WHERE artists > 1
    {# A table of artists whose ids stand under `item` would pass for one of tracks. #}
    {% set by_item = policy.keys|selectattr("through_map")|selectattr("column", "eq", "item")|list %}
    {% if policy.mapped and (tables.items or by_item or policy.named_artists is not none) %}
    UNION ALL SELECT 'Artists are needed for these tracks. Name their map, as in sql(items=...).'
        FROM listed HAVING count(artist) = 0
    {% endif %}
    {% for file in files %}
    {% set number, joined_by = loop.index, "artist" if file.of_artists else "id" %}
    {% set advice = " Name the map from tracks to artists, as in sql(items=...)." if file.needs_map else "" %}
    UNION ALL SELECT {{ ("No column %s is in %s.%s" % (file.ids[0], file.table, advice))|text }}
        FROM file_{{ number }} HAVING count(id) = 0
    {% set without_guests = "regexp_replace(%s, %s, '')"|format(joined_by, (names.FEATURING ~ ".*")|text) %}
    {% for written in (joined_by, without_guests) %}
    UNION ALL SELECT 'Only another column or spelling of ' || {{ file.table|text }} || ' matches ' || {{ joined_by }} || '. Use the same ids in both.'
        FROM listed WHERE id NOT IN (SELECT id FROM found_{{ number }}) AND NOT regexp_full_match({{ joined_by }}, '\d+')
            AND {{ parts.folded(written) }} IN (
                SELECT {{ parts.folded("spelling") }}
                FROM (SELECT unnest(list_append(other_ids, id)) AS spelling FROM file_{{ number }})
            )
    {% endfor %}
    {% for attribute in attributes %}
    UNION ALL SELECT 'Two labels are given for ' || id || ' in ' || {{ file.table|text }} || '. Keep one.'
        FROM found_{{ number }} WHERE {{ attribute.label }}_count > 1
    {% if attribute.gendered %}
    UNION ALL SELECT 'The gender of ' || id || ' in ' || {{ file.table|text }} || ' is no known spelling.'
        FROM file_{{ number }} WHERE {{ attribute.label }} = '?'
    {% endif %}
    {% endfor %}
    {% endfor %}
    {% set all_files %}({% for file in files %}SELECT * FROM file_{{ loop.index }}{{ " UNION ALL " if not loop.last }}{% endfor %}){% endset %}
    {% for attribute in attributes %}
    UNION ALL SELECT {{ ("No %s is in the labels." % attribute.name)|text }}
        FROM {{ all_files }} HAVING count({{ attribute.label }}) = 0
    {% endfor %}
    {# As where a column of yes and no was read as true and false. #}
    {% for goal in goals if attribute_of(goal) != attributes[0] and not goal.local %}
    UNION ALL SELECT {{ ("No label is %s. Read that column as text." % goal.group)|text }}
        FROM {{ all_files }} HAVING count(*) FILTER ({{ parts.is_in(attribute_of(goal), goal.groups) }}) = 0
    {% endfor %}
    UNION ALL SELECT 'There is no listed item in the labels. Check that both use the same ids.'
        FROM known HAVING NOT bool_or(matched)
),

