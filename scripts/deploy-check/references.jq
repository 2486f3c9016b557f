# The API server accepts a reference to nothing. True if every StatefulSet in a list has a Service,
# a disruption budget and a Secret of its own, and a ConfigMap that exists.
.items as $items
| def kind($kind): $items[] | select(.kind == $kind);
  [kind("StatefulSet") | .spec] as $sets
| ($sets | length) > 0
  and ([$sets[].template.spec.volumes[].secret.secretName // empty] | unique | length) == ($sets | length)
  and ($sets | all(
    . as $set
    | any(kind("Service"); .metadata.name == $set.serviceName and .spec.selector == $set.selector.matchLabels)
      and any(kind("PodDisruptionBudget"); .spec.selector == $set.selector)
      and any(kind("ConfigMap"); .metadata.name == ($set.template.spec.volumes[].configMap.name // empty))
  ))
